package stack

import (
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

func withEntries(o Options) Options {
	o.Shop.Entries = map[string]shop.EntryConfig{"product": {Size: 4 * units.KB}, "reviews": {Size: 20 * units.KB}, "stock": {Size: 64}}
	return o
}

func TestAPageOfSeveralEntries(t *testing.T) {
	onBothStacks(t, func(t *testing.T, kind Kind) {
		// Leases and a refresher make the real servers' scripts read and store the padded entries.
		o := withEntries(options(t, 10, "leases", "refresh-ahead", "fill-from-primary"))
		o.Shop.Cache.Shards, o.Shop.Workers = 2, 2
		s := start(t, kind, o)
		s.expect(t, exchange{"GET /products/k7", "", 200, "HIT", `"price":4900`})
		removed, err := s.System.Cache.(control.CacheKeys).Remove([]int{0, 1}, "reviews:*", nil)
		if err != nil || removed != 10 {
			t.Errorf("removed %d entries of reviews: %v", removed, err)
		}
		s.expect(t,
			exchange{"GET /products/k7", "", 200, "MISS", `"price":4900`},
			exchange{"GET /products/k7", "", 200, "HIT", `"price":4900`},
			exchange{"PUT /admin/products/k7", `{"price": 3900}`, 200, "", `"version":8`},
			exchange{"GET /products/k7", "", 200, "MISS", `"price":3900`},
			exchange{"GET /products/k0", "", 404, "MISS", "no such product"},
		)
		if kind != Local {
			return
		}
		// The stock is from the warm start, and the others are from fills.
		for _, e := range o.Shop.PageEntries() {
			got := inValkey(t, s, e.Key("k7"))
			if len(got) != int(e.Size) {
				t.Errorf("%s takes %d bytes in Valkey, want %d", e.Name, len(got), e.Size)
			}
		}
	})
}

func TestARealShardHoldsWhatItsMemoryAllows(t *testing.T) {
	t.Parallel()
	slow.Skip(t)
	const memory = 8 * units.MB
	o := withEntries(options(t, 1000))
	o.Shop.Cache.Shards, o.Shop.Cache.Memory = 1, memory
	b, _ := cacheOn(t, Local, o)
	held, err := b.system.Cache.Entries(0)
	must(t, err)
	var page int64
	for _, e := range o.Shop.PageEntries() {
		page += e.StoredBytes()
	}
	want := 3 * int64(memory) / page
	if held < want*8/10 || held > want*11/10 {
		t.Errorf("%s holds %d entries, want about %d", memory, held, want)
	}
}

func TestTheLocalStackRefusesWhatItCannotHold(t *testing.T) {
	for want, spoil := range map[string]func(*shop.Config){
		"shop.entries.stock.size": func(c *shop.Config) { c.Entries["stock"] = shop.EntryConfig{Size: 2 * units.MB} },
		"could grow to":           func(c *shop.Config) { c.Entries["stock"], c.Cache.Memory = shop.EntryConfig{Size: units.MB}, 0 },
		"shop.cache.memory":       func(c *shop.Config) { c.Cache.Memory = units.MB },
		"shop.cache.bandwidth":    func(c *shop.Config) { c.Cache.Bandwidth = 1e9 },
	} {
		o := withEntries(options(t, shop.MaxLocalProducts))
		o.Shop.Cache.Memory = 8 * units.MB
		must(t, checkLocalSize(o))
		spoil(&o.Shop)
		_, err := Start(t.Context(), Local, o)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
