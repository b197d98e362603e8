package shop

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
)

const fullCopyName = "full-copy"

// fullCopy keeps every row in the cache for ever, written only by the change stream and
// only if newer. No reader fills, so no fill can race, and a missing key means that
// there is no such product. A delete is stored too, or a replayed change would bring the row back.
//
// The price is that the cache must never lose a key. Nothing reloads it: after a flush, or a
// node's return without a replica, each lost product is "not found" until it is next written.
// A page that has lost another of its entries is degraded for as long.
func fullCopy(s *server) {
	shop := s.shop
	s.invalidate = func(string, Product) error { return nil }
	// A shard that does not answer says nothing about the product, so that error still leads to the database.
	s.entries[0].afterLookup(func(got Lookup) Lookup {
		got.Found.Kind = Copy
		return got
	})
	for _, e := range s.entries {
		e.lifetime = func(Entry) time.Duration { return clock.Forever }
		fill := e.fill
		e.fill = func(m miss) (Answer, error) {
			if !m.cacheDown {
				return Answer{Source: Degraded}, nil
			}
			return fill(m)
		}
	}
	if s.index == 0 {
		shop.tail(shop.store, Primary, shop.copyChange)
	}
}

// copyChange stores the first entry last, so that a new product is whole once it exists.
func (s *Shop) copyChange(c Change) error {
	var errs []error
	for _, e := range slices.Backward(s.entries) {
		_, err := s.cache.SetUnlessOlder(e.key(c.ID), Entry{Kind: Copy, Product: c.Product}, clock.Forever)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// fullCopyDefences lists the defences that neither store, expire nor remove an entry.
var fullCopyDefences = []string{
	rewindName, "cache-timeout", "circuit-breaker", "capped-fills", "single-flight", "local-cache", "cache-logins", "validate-ids", "rate-limit",
}

func (c *Config) validateFullCopy() error {
	if c.Design != fullCopyName {
		return nil
	}
	var problems problem.List
	if c.Cache.MaxEntries != 0 {
		problems.Addf("cache.max_entries", "a full copy would take an evicted product for one that does not exist; remove this key")
	}
	if c.Cache.Memory != 0 {
		problems.Addf("cache.memory", "a full copy would take an evicted product for one that does not exist; remove this key")
	}
	for _, name := range c.Defences {
		if !slices.Contains(fullCopyDefences, name) && slices.Contains(Defences(), name) {
			problems.Addf("defences", "a full copy has no fills or invalidations for %s to act on; remove it, and keep only any of %s",
				name, strings.Join(fullCopyDefences, ", "))
		}
	}
	return problems.Err()
}
