package shop

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

// MaxPageEntries is the most entries that a page can read.
const MaxPageEntries = 32

// productEntry names the entry that a page has by default.
const productEntry = "product"

// maxEntrySize is far above what anyone should cache under one key.
const maxEntrySize = 16 * units.MB

var entryName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,31}$`)

// takenName matches how the shop's other keys begin. A key's first word is how the caches know its size.
var takenName = regexp.MustCompile(`^(listing|listing-version|login|unflushed|version|views|v[0-9]+)$`)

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
	// first is set for the entry that carries the price and the version.
	first bool
}

// KeyForm says how the entry is named in the cache. The first is product:{ID}, whatever the profile calls it.
// The others have their names inside the braces as well, which gives each a slot of its own.
func (e PageEntry) KeyForm() KeyForm {
	if e.first {
		return KeyForm{productEntry + ":{", "}"}
	}
	return KeyForm{e.Name + ":{", ":" + e.Name + "}"}
}

// Key is the entry's name in the cache, until a deploy changes it.
func (e PageEntry) Key(id string) string {
	form := e.KeyForm()
	return form.Prefix + id + form.Suffix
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
		entries[i] = PageEntry{Name: name, TTL: *cmp.Or(own.TTL, &c.TTL), Size: own.Size, QueryTime: *cmp.Or(own.QueryTime, &c.Database.QueryTime), first: i == 0}
	}
	return entries
}

func (c *Config) validateEntries() error {
	if len(c.Entries) > MaxPageEntries {
		return problem.At("", "a page cannot read %d entries; keep to %d, and let one stand for several", len(c.Entries), MaxPageEntries)
	}
	var problems problem.List
	for _, name := range slices.Sorted(maps.Keys(c.Entries)) {
		switch {
		case !entryName.MatchString(name):
			problems.Addf(name, "%q cannot be an entry's name; use up to 32 letters, digits, - and _, and begin with a letter", name)
		case takenName.MatchString(name):
			problems.Addf(name, "the shop has other keys that begin with %q; choose another name, such as page-%[1]s", name)
		}
		problems.Add(name, c.Entries[name].validate(c.Timeout))
	}
	return problems.Err()
}

func (e EntryConfig) validate(timeout time.Duration) error {
	var problems problem.List
	if e.TTL != nil {
		problems.Add("ttl", e.TTL.validate())
	}
	if e.Size < 0 || e.Size > maxEntrySize {
		problems.Addf("size", "%s is out of range; write a size up to %s", e.Size, maxEntrySize)
	}
	if e.QueryTime != nil {
		problems.Add("query_time.p99", e.QueryTime.validateSpread())
		problems.Add("query_time", e.QueryTime.validateWithin(timeout))
	}
	return problems.Err()
}

// validateWithin leaves a timeout that is itself wrong to its own key.
func (q QueryTime) validateWithin(timeout time.Duration) error {
	if timeout > 0 && (q.Median < 0 || q.Median >= timeout) {
		return problem.At("", "no query of %s can be answered within the timeout of %s; shorten it, or raise shop.timeout",
			units.Duration(q.Median), units.Duration(timeout))
	}
	return nil
}

// entry is what all servers share of one of the page's entries.
type entry struct {
	shop  *Shop
	index int
	// word begins its keys, and suffix follows the id in them.
	word, suffix string
	reads        [2]statement // by Role
}

func newEntry(s *Shop, index int, config PageEntry) *entry {
	form := config.KeyForm()
	e := &entry{shop: s, index: index, word: strings.TrimSuffix(form.Prefix, "{"), suffix: form.Suffix}
	for role := range e.reads {
		e.reads[role] = func(id string) (Product, error) {
			if Role(role) == Primary && s.primaryDistance > 0 {
				s.clock.Sleep(s.primaryDistance)
				defer s.clock.Sleep(s.primaryDistance)
			}
			return s.store.ReadEntry(Role(role), id, e.settings().QueryTime)
		}
	}
	return e
}

// settings are those in force now.
func (e *entry) settings() *PageEntry { return &e.shop.tuning.Load().entries[e.index] }

func (e *entry) ttl() time.Duration { return time.Duration(e.settings().TTL) }

// query reads the product's row, whichever the entry: the others differ from the first in their cost, not in their content.
func (e *entry) query(from Role, id string, late lateAnswer) (Product, error) {
	return e.shop.pools[from].run(e.reads[from], id, late)
}
