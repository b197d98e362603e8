package stack

import (
	"github.com/shirou/gopsutil/v3/mem"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/shop"
)

const (
	// maxLocalEntry keeps a batch of the warm start within a server's buffers.
	maxLocalEntry = units.MB
	// minLocalMemory is where a server's buffers, which share its maxmemory, start to outweigh its entries.
	minLocalMemory = 4 * units.MB
)

// checkLocalSize refuses a shop that real servers on this machine could not hold.
func checkLocalSize(o Options) error {
	products := o.Catalog.Len()
	if products > shop.MaxLocalProducts {
		return problem.At("keys", "the local stack stocks at most %s products, not %s; use fewer keys, %s",
			units.Count(shop.MaxLocalProducts), units.Count(products), useModels)
	}
	for _, e := range o.Shop.PageEntries() {
		if e.Size > maxLocalEntry {
			return problem.At("shop.entries."+e.Name+".size", "the local stack stores entries of at most %s; write that or less, %s", maxLocalEntry, useModels)
		}
	}
	// A machine that cannot say how much memory it has is given the benefit of the doubt.
	machine, err := mem.VirtualMemory()
	needed := fullCacheBytes(o)
	if err == nil && needed > units.Bytes(machine.Total/2) {
		return problem.At("shop.cache", "the cache could grow to %s, over half of this machine's %s; set memory, use fewer keys or smaller entries, %s",
			needed, units.Bytes(machine.Total), useModels)
	}
	return nil
}

// fullCacheBytes is what all cache servers hold once every product has been read.
func fullCacheBytes(o Options) units.Bytes {
	cache, entries := o.Shop.Cache, o.Shop.PageEntries()
	var page int64
	for _, e := range entries {
		page += e.StoredBytes()
	}
	pages := o.Catalog.Len()
	if cache.MaxEntries != 0 {
		pages = min(pages, cache.MaxEntries/int64(len(entries)))
	}
	held := units.Bytes(pages * page)
	if cache.Memory != 0 {
		held = min(held, cache.Memory*units.Bytes(cache.Shards))
	}
	if o.Region {
		held *= 2
	}
	return held * units.Bytes(1+cache.Replicas)
}
