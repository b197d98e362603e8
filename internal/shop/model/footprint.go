package model

import (
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/shop"
)

// What the model itself takes of this process's memory, for each entry of each product.
const (
	// tableBytes is an item, its place in a list that has room to grow, and a share of the deadlines.
	tableBytes = 32
	// contestBytes is needed only during Load, and only if the cache has a limit.
	contestBytes = 10
	linkBytes    = 8
	// extraBytes is an extra, its key and its place in the map.
	extraBytes = 200
)

// Footprint estimates the memory that a modelled cache of so many products holds on to, when it is warm.
func Footprint(config *shop.Config, products int64) units.Bytes {
	each := units.Bytes(tableBytes)
	if config.Cache.Memory != 0 || config.Cache.MaxEntries != 0 {
		each += contestBytes
	}
	if config.Cache.Policy == shop.ExactLRU {
		each += linkBytes
	}
	// Keys with a version in them have no place in the table.
	if slices.Contains(config.Defences, "key-per-version") {
		each += extraBytes
	}
	return each * units.Bytes(products) * units.Bytes(len(config.PageEntries()))
}
