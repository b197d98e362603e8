package model

import (
	"errors"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
)

func TestMaxOpsQueuesOneShardsCallsUntilTheyTimeOut(t *testing.T) {
	config := limited(shop.AllKeysLRU, 4, 0)
	config.MaxOps = 1000
	v := clock.NewVirtual()
	cache, calls := NewCache(v, config), clock.NewGroup(v)
	const hot, elsewhere = "product:{k7}", "k1"
	must(t, v.Run(func() {
		for place := range time.Duration(1500) {
			calls.Go(func() {
				_, err := cache.Get(hot)
				if want := config.RoundTrip() + min((place+1)*time.Millisecond, callTimeout); v.Now() != want || errors.Is(err, errShardSlow) != (place >= 1000) {
					t.Errorf("call %d ended at %v with %v, want %v", place, v.Now(), err, want)
				}
			})
		}
		v.Sleep(10 * time.Millisecond)
		_, err := cache.Get(elsewhere)
		must(t, errors.Join(err, cache.Plant(1, "m")))
		if v.Now() != 13*time.Millisecond {
			t.Errorf("another shard's call and a fault's ended at %v", v.Now())
		}
		calls.Wait()
	}))
	if got := cache.Counters(); got[1].Operations != 1500 || got[ShardOf(elsewhere, 4)].Operations != 1 {
		t.Errorf("counted %+v", got)
	}
}
