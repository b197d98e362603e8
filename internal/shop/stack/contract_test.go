package stack

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// backends is one implementation of everything that the shop and the faults rely on.
type backends struct {
	shop.Backends
	system control.System
}

// Three shards do not divide the slots evenly, which tests the boundaries.
func contractOptions(t *testing.T) Options {
	o := options(t, 100)
	o.Shop.Cache.Shards = 3
	return o
}

func TestModelsBehaveAsSpecified(t *testing.T) {
	slow.Skip(t)
	o, c := contractOptions(t), clock.NewReal()
	cache, db := model.NewCache(c, o.Shop.Cache), model.NewDatabase(c, o.Shop.Database, o.Catalog)
	backends{shop.Backends{Cache: cache, Store: db}, control.System{Cache: cache, Processes: cache, Replica: db}}.test(t)
}

func TestRealServersBehaveAsSpecified(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	s := &Stack{}
	t.Cleanup(func() { must(t, s.Close()) })
	cache, store, err := s.startServers(t.Context(), contractOptions(t))
	must(t, err)
	backends{shop.Backends{Cache: cache, Store: store}, s.System}.test(t)
}

func (b backends) test(t *testing.T) {
	t.Run("entries", b.entries)
	t.Run("expiry", b.expiry)
	t.Run("versions", b.versions)
	t.Run("set if absent", b.setIfAbsent)
	t.Run("leases", b.leases)
	t.Run("time left", b.timeLeft)
	t.Run("placement", b.placement)
	t.Run("rows", b.rows)
	t.Run("logins", b.logins)
	t.Run("views", b.views)
	t.Run("listings", b.listings)
	t.Run("creates and deletes", b.lifecycle)
	t.Run("lag", b.lag)
	t.Run("stream under writers", b.streamUnderWriters)
	t.Run("stream under lag", b.streamUnderLag)
	t.Run("flush", b.flush)
	t.Run("kill", b.kill)
}

func copyOf(version int64) shop.Entry {
	return shop.Entry{Kind: shop.Copy, Product: shop.Product{Price: 100 * version, Version: version}}
}

func tombstone(version int64) shop.Entry {
	return shop.Entry{Kind: shop.Tombstone, Product: shop.Product{Version: version}}
}

func (b backends) holds(t *testing.T, key string, want shop.Entry) {
	t.Helper()
	if got, err := b.Cache.Get(key); err != nil || got != want {
		t.Errorf("%q holds %+v, %v; want %+v", key, got, err, want)
	}
}

func (b backends) entries(t *testing.T) {
	const key = "odd \"key\"\r\n\x00é"
	b.holds(t, key, shop.Entry{})
	for _, price := range []int64{0, -1, math.MaxInt64, math.MinInt64, 1<<53 + 1} {
		e := shop.Entry{Kind: shop.Copy, Product: shop.Product{Price: price, Version: 1}}
		_, err := b.Cache.SetUnlessOlder(key, e, clock.Forever)
		must(t, err)
		b.holds(t, key, e)
	}
	for _, e := range []shop.Entry{copyOf(7), copyOf(0), tombstone(8)} {
		must(t, b.Cache.Set(key, e, clock.Forever))
		b.holds(t, key, e)
	}
	must(t, b.Cache.Delete(key))
	must(t, b.Cache.Delete(key))
	b.holds(t, key, shop.Entry{})
}

func (b backends) expiry(t *testing.T) {
	must(t, b.Cache.Set("brief", copyOf(9), time.Microsecond))
	must(t, b.Cache.Set("renewed", copyOf(9), 20*time.Millisecond))
	for key, ttl := range map[string]time.Duration{"brief tombstone": 20 * time.Millisecond, "renewed": time.Hour} {
		_, err := b.Cache.SetUnlessOlder(key, copyOf(9), ttl)
		must(t, err)
	}
	time.Sleep(50 * time.Millisecond)
	b.holds(t, "brief", shop.Entry{})
	b.holds(t, "brief tombstone", shop.Entry{})
	b.holds(t, "renewed", copyOf(9))
	if stored, err := b.Cache.SetUnlessOlder("brief", copyOf(1), time.Hour); !stored {
		t.Errorf("an expired entry still refused an older one: %v", err)
	}
}

func (b backends) versions(t *testing.T) {
	oldestFirst := []shop.Entry{copyOf(0), tombstone(9), copyOf(9), tombstone(10), copyOf(10)}
	for i, held := range oldestFirst {
		for j, offered := range oldestFirst {
			must(t, b.Cache.Set("versions", held, time.Hour))
			if stored, err := b.Cache.SetUnlessOlder("versions", offered, time.Hour); err != nil || stored != (j >= i) {
				t.Errorf("%+v over %+v: stored %v, %v", offered, held, stored, err)
			}
			b.holds(t, "versions", oldestFirst[max(i, j)])
		}
	}
}

func (b backends) setIfAbsent(t *testing.T) {
	const key = "first come"
	for _, ttl := range []time.Duration{time.Hour, clock.Forever} {
		must(t, b.Cache.Delete(key))
		must(t, b.Cache.SetIfAbsent(key, copyOf(1), ttl))
		must(t, b.Cache.SetIfAbsent(key, copyOf(2), time.Minute))
		if found, left, err := b.Cache.GetWithTTL(key); err != nil || found != copyOf(1) || left > ttl || left < ttl-time.Minute {
			t.Errorf("after a TTL of %v it holds %+v for %v, %v", ttl, found, left, err)
		}
	}
}

func (b backends) placement(t *testing.T) {
	keys := []string{"{}{a}", "a{{b}}", "a{b}{c}", "a{b", "a}b{", "é"}
	// Enough keys to land on the slots at each boundary.
	for n := range 100_000 {
		key := shop.CacheKey(fmt.Sprint("k", n))
		if slot := model.ShardOf(key, 16384); slot%5461 <= 1 || slot%5461 == 5460 {
			keys = append(keys, key)
		}
	}
	for _, key := range keys {
		if got, err := b.system.Cache.ShardOf(key); err != nil || got != model.ShardOf(key, 3) {
			t.Errorf("%q, slot %d, is on shard %d, %v; want %d", key, model.ShardOf(key, 16384), got, err, model.ShardOf(key, 3))
		}
	}
}

func (b backends) row(t *testing.T, from shop.Role, id string) shop.Product {
	t.Helper()
	product, err := b.Store.Read(from, id)
	must(t, err)
	return product
}

func (b backends) rows(t *testing.T) {
	for _, id := range []string{"k100", "k101", "k01", "'; DROP TABLE products; --", "\x00", "\xff"} {
		var before, after shop.Product
		if id == "k100" {
			before, after = shop.Original(100), shop.Product{Price: math.MaxInt64, Version: shop.Original(100).Version + 1}
		}
		start := time.Now()
		if got := b.row(t, shop.Replica, id); got != before {
			t.Errorf("%q is %+v, want %+v", id, got, before)
		}
		if took := time.Since(start); took < 20*time.Millisecond {
			t.Errorf("reading %q took %v, less than the query time", id, took)
		}
		if got, err := b.Store.SetPrice(id, math.MaxInt64); err != nil || got != after || b.row(t, shop.Primary, id) != after {
			t.Errorf("writing %q gave %+v, %v; want %+v", id, got, err, after)
		}
	}
}

// lifecycle needs versions to rise across a delete, or a cached "absent" would outrank the next create.
func (b backends) lifecycle(t *testing.T) {
	create := func(id string) (shop.Product, error) { return b.Store.Create(id, 5) }
	setPrice := func(id string) (shop.Product, error) { return b.Store.SetPrice(id, 6) }
	for i, step := range []struct {
		write func(string) (shop.Product, error)
		want  shop.Product
	}{
		{b.Store.Delete, shop.Product{}}, {create, shop.Product{Price: 5, Version: 1}}, {create, shop.Product{}},
		{b.Store.Delete, shop.Product{Version: 2, Deleted: true}}, {setPrice, shop.Product{}}, {b.Store.Delete, shop.Product{}},
		{create, shop.Product{Price: 5, Version: 3}},
	} {
		got, err := step.write("new")
		if err != nil || got != step.want {
			t.Errorf("step %d gave %+v, %v; want %+v", i, got, err, step.want)
		}
		if got.Version > 0 {
			entry := shop.Entry{Kind: shop.Copy, Product: b.row(t, shop.Primary, "new")}
			must(t, b.Cache.Set("new", entry, time.Hour))
			b.holds(t, "new", shop.Entry{Kind: shop.Copy, Product: got})
		}
	}
	must(t, b.Cache.Delete("new"))
}

func (b backends) lag(t *testing.T) {
	original := holdReplica(t, b.system.Replica)
	written, err := b.Store.SetPrice("k7", 3900)
	must(t, err)
	if primary, replica := b.row(t, shop.Primary, "k7"), b.row(t, shop.Replica, "k7"); primary != written || replica != shop.Original(7) {
		t.Errorf("under lag the primary has %+v and the replica %+v", primary, replica)
	}
	must(t, b.system.Replica.SetDelay(original))
	eventually(t, "the replica catches up", func() bool { return b.row(t, shop.Replica, "k7") == written })
}

// k7 is on shard 0 of three, and k1 on shard 2.
func (b backends) plantBoth(t *testing.T) {
	must(t, b.Cache.Set("k7", copyOf(7), time.Hour))
	must(t, b.Cache.Set("k1", copyOf(1), time.Hour))
	must(t, b.system.Cache.Plant(0, "m"))
	if found, err := b.system.Cache.Planted(0, "m"); !found {
		t.Fatalf("the marker is missing: %v", err)
	}
}

func (b backends) onlyShardZeroIsEmpty(t *testing.T) {
	b.holds(t, "k7", shop.Entry{})
	b.holds(t, "k1", copyOf(1))
	eventually(t, "the shard reports no marker and no entries", func() bool {
		found, markerErr := b.system.Cache.Planted(0, "m")
		count, countErr := b.system.Cache.Entries(0)
		return !found && count == 0 && markerErr == nil && countErr == nil
	})
}

func (b backends) flush(t *testing.T) {
	b.plantBoth(t)
	must(t, b.system.Cache.Flush(0))
	b.onlyShardZeroIsEmpty(t)
}

func (b backends) kill(t *testing.T) {
	b.plantBoth(t)
	must(t, b.system.Processes.Restart(0))
	b.holds(t, "k7", copyOf(7))
	must(t, b.system.Processes.Kill(0))
	if _, err := b.Cache.Get("k7"); err == nil || b.Cache.Set("k7", copyOf(7), time.Hour) == nil {
		t.Error("a dead shard answered")
	}
	b.holds(t, "k1", copyOf(1))
	must(t, b.system.Processes.Restart(0))
	eventually(t, "the shard answers again", func() bool {
		_, err := b.Cache.Get("k7")
		return err == nil
	})
	b.onlyShardZeroIsEmpty(t)
	if stored, err := b.Cache.SetUnlessOlder("k7", copyOf(7), time.Hour); !stored {
		t.Errorf("the restarted shard cannot compare versions: %v", err)
	}
}
