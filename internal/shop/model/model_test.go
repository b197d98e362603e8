package model

import (
	"fmt"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/hashslot"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/workloads"
)

var entry = shop.Entry{Kind: shop.Copy, Product: shop.Product{Price: 1, Version: 1}}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func TestSlots(t *testing.T) {
	for key, want := range map[string]int{"123456789": 0x31C3, "product:{k7}": 4452, "product:{k30003}": 5231, "": 0} {
		if got := hashslot.Of(key); got != want {
			t.Errorf("%q is in slot %d, want %d", key, got, want)
		}
	}
}

func TestACallActsBetweenItsLegs(t *testing.T) {
	for head, want := range map[time.Duration]shop.Entry{-time.Microsecond: {}, time.Microsecond: entry} {
		v := clock.NewVirtual()
		cache := NewCache(v, shop.CacheConfig{Shards: 1})
		must(t, v.Run(func() {
			v.Go(func() {
				v.Sleep(time.Second - head)
				must(t, cache.Set("k", entry, time.Minute))
			})
			v.Sleep(time.Second)
			if got, _ := cache.Get("k"); got != want || v.Now() != time.Second+time.Millisecond {
				t.Errorf("with the write %v ahead, read %+v at %v", head, got, v.Now())
			}
		}))
	}
}

func TestExpiredEntriesAreFreed(t *testing.T) {
	v := clock.NewVirtual()
	cache := NewCache(v, shop.CacheConfig{Shards: 1})
	must(t, v.Run(func() {
		for i := range 20_000 {
			must(t, cache.Set(fmt.Sprint(i), entry, time.Second))
		}
		if held := len(cache.shards()[0].extras); held > 1100 {
			t.Errorf("%d entries are in memory, with 1,000 alive", held)
		}
		if alive, _ := cache.Entries(0); alive != 999 {
			t.Errorf("%d entries are counted, want 999", alive)
		}
	}))
}

func TestUnknownShardsAreRefused(t *testing.T) {
	cache := NewCache(clock.NewReal(), shop.CacheConfig{Shards: 4})
	for _, index := range []int{-1, 4} {
		if cache.Kill(index) == nil || cache.Flush(index) == nil {
			t.Errorf("shard %d was accepted", index)
		}
	}
}

func TestReplicaDelay(t *testing.T) {
	catalog, err := workloads.Keys{Count: 10, Format: "k${n}"}.Open()
	must(t, err)
	v := clock.NewVirtual()
	db := NewDatabase(v, shop.DatabaseConfig{}, catalog)
	delay := func(d time.Duration) { must(t, db.SetDelay(control.Delay{Length: d, Override: d > 0})) }
	write := func(price int64) {
		_, err := db.SetPrice("k7", price)
		must(t, err)
	}
	expect := func(when string, want int64) {
		if got, _ := db.Read(shop.Replica, "k7"); got.Price != want {
			t.Errorf("%s the replica has %d, want %d", when, got.Price, want)
		}
	}
	must(t, v.Run(func() {
		write(1)
		delay(200 * time.Millisecond)
		expect("after a write that came before the delay", 1)
		write(2)
		v.Sleep(199 * time.Millisecond)
		expect("just within the delay", 1)
		v.Sleep(time.Millisecond)
		expect("after the delay", 2)
		for limit, want := range map[time.Duration]time.Duration{time.Second: 200 * time.Millisecond, 5 * time.Millisecond: 5 * time.Millisecond} {
			if got, _ := db.Lag(limit); got != want {
				t.Errorf("the lag within %v is %v, want %v", limit, got, want)
			}
		}
		write(3)
		delay(0)
		expect("once the delay is lifted", 3)
	}))
}
