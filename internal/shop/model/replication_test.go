package model

import (
	"errors"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
)

// withReplica runs a script on one shard whose replica is 100ms behind and holds "warm" and "stale".
func withReplica(t *testing.T, script func(v clock.Clock, cache *Cache, holds func(key string, want shop.Entry))) {
	config := limited(shop.AllKeysLRU, 1, 0)
	config.Replicas, config.ReplicaLag = 1, 100*time.Millisecond
	v := clock.NewVirtual()
	cache := NewCache(v, config)
	must(t, v.Run(func() {
		must(t, cache.Set("warm", entry, time.Hour))
		must(t, cache.Set("stale", entry, time.Hour))
		v.Sleep(time.Second)
		script(v, cache, func(key string, want shop.Entry) {
			t.Helper()
			if got, err := cache.Get(key); err != nil || got != want {
				t.Errorf("%s holds %+v, %v; want %+v", key, got, err, want)
			}
		})
	}))
}

func TestFailoverKeepsTheKeysButNotTheLatestWrites(t *testing.T) {
	withReplica(t, func(v clock.Clock, cache *Cache, holds func(string, shop.Entry)) {
		for range 2 {
			must(t, cache.Set("deleted in time", entry, time.Hour))
			must(t, cache.Delete("deleted in time"))
			v.Sleep(100 * time.Millisecond)
			must(t, cache.Set("stale", shop.Entry{Kind: shop.Tombstone}, time.Minute))
			must(t, cache.Delete("stale"))
			must(t, cache.Set("late", entry, time.Hour))
			must(t, cache.Kill(0))
			v.Sleep(2990 * time.Millisecond)
			if err := cache.Delete("warm"); !errors.Is(err, errShardDown) || cache.Counters()[0].Entries != 0 {
				t.Errorf("before the election, a delete gave %v with %+v", err, cache.Counters())
			}
			v.Sleep(10 * time.Millisecond)
			holds("warm", entry)
			holds("stale", entry)
			holds("late", shop.Entry{})
			holds("deleted in time", shop.Entry{})
			must(t, cache.Restart(0))
			holds("warm", entry)
		}
	})
}

func TestAPrimaryThatReturnsBeforeTheElectionEmptiesItsShard(t *testing.T) {
	withReplica(t, func(v clock.Clock, cache *Cache, holds func(string, shop.Entry)) {
		must(t, cache.Kill(0))
		v.Sleep(time.Second)
		must(t, cache.Restart(0))
		v.Sleep(time.Minute)
		holds("warm", shop.Entry{})
	})
}

func TestAShardDiesWithItsLastServer(t *testing.T) {
	withReplica(t, func(v clock.Clock, cache *Cache, holds func(string, shop.Entry)) {
		for range 2 {
			must(t, cache.Kill(0))
			v.Sleep(time.Minute)
		}
		if _, err := cache.Get("warm"); !errors.Is(err, errShardDown) {
			t.Errorf("a read gave %v", err)
		}
		must(t, cache.Restart(0))
		if _, err := cache.Get("warm"); !errors.Is(err, errShardDown) {
			t.Errorf("a read before the shard had rejoined gave %v", err)
		}
		v.Sleep(2 * time.Second)
		holds("warm", shop.Entry{})
	})
}

func TestAPlannedFailoverLosesNothing(t *testing.T) {
	withReplica(t, func(_ clock.Clock, cache *Cache, holds func(string, shop.Entry)) {
		must(t, cache.Delete("stale"))
		must(t, cache.FailOver(0))
		holds("warm", entry)
		holds("stale", shop.Entry{})
	})
}
