package shop

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/units"
)

// MaxPageEntries is the most entries that a page can read.
const MaxPageEntries = 32

// productEntry names the entry that a page has by default.
const productEntry = "product"

// EntryConfig describes one of the cache entries that a product's page reads.
type EntryConfig struct {
	TTL       *TTL        `yaml:"ttl" doc:"How long the entry lives, or none. Default: shop.ttl."`
	Size      units.Bytes `yaml:"size" doc:"The size of its value, such as 4kb. Default: a few bytes."`
	QueryTime *QueryTime  `yaml:"query_time" doc:"How long its query holds a connection: a time, or {median, p99}. Default: database.query_time."`
}

// PageEntry is an entry of the page, with the shop's defaults filled in.
type PageEntry struct {
	Name string
	TTL  TTL
	// Size is 0 if the profile gives none.
	Size      units.Bytes
	QueryTime QueryTime
}

// PageEntries lists what a page reads: product first, and then the others by name.
// The first one carries the price and the version. There is always at least one.
func (c *Config) PageEntries() []PageEntry {
	names := slices.Sorted(maps.Keys(c.Entries))
	at := slices.Index(names, productEntry)
	if at > 0 || len(names) == 0 {
		names = append([]string{productEntry}, slices.DeleteFunc(names, func(name string) bool { return name == productEntry })...)
	}
	entries := make([]PageEntry, len(names))
	for i, name := range names {
		own := c.Entries[name]
		entries[i] = PageEntry{Name: name, TTL: *cmp.Or(own.TTL, &c.TTL), Size: own.Size, QueryTime: *cmp.Or(own.QueryTime, &c.Database.QueryTime)}
	}
	return entries
}
