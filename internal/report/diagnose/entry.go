package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

// oldEntries are the looks that found the old value in the cache.
func (c *staleCase) oldEntries() []results.Look {
	return slices.DeleteFunc(slices.Clone(c.looks), func(l results.Look) bool { return l.Cache.Holds != results.HoldsOld })
}

func expiryOf(l results.Look) time.Duration { return l.At + l.Cache.TTL }

// expiry is when the entry with the old value was to end. It is unknown if it moved
// between looks, as when every read extends it or the entry is filled again and again.
func (c *staleCase) expiry() (at time.Duration, known bool) {
	looks := c.oldEntries()
	if len(looks) == 0 || looks[0].Cache.Lasting {
		return 0, false
	}
	at = expiryOf(looks[0])
	return at, !slices.ContainsFunc(looks, func(l results.Look) bool { return (expiryOf(l) - at).Abs() > 2*instant })
}

// firstExpiry is when the entry that preflight saw was to end.
func (c *staleCase) firstExpiry() (at time.Duration, known bool) {
	for _, l := range c.LooksAt(c.Key, "", c.Stale) {
		if l.Cache.Holds == results.HoldsOld && !l.Cache.Lasting {
			return expiryOf(l), true
		}
	}
	return 0, false
}

// sameEntry reports whether the old value was in the very entry that preflight saw.
func (c *staleCase) sameEntry() bool {
	now, known := c.expiry()
	first, seen := c.firstExpiry()
	return known && seen && (now-first).Abs() <= instant
}

// replacedEntry reports whether the entry that preflight saw would have outlived the write, and yet gave way to another.
func (c *staleCase) replacedEntry() bool {
	now, known := c.expiry()
	first, seen := c.firstExpiry()
	return known && seen && first > c.Known+instant && (now-first).Abs() > instant
}

// storedAfterWrite dates the entry by the TTL that it had left, if the profile states the whole.
func (c *staleCase) storedAfterWrite() (at time.Duration, stored bool) {
	expiry, known := c.expiry()
	if !known || c.Plan.CacheTTL == 0 || c.sameEntry() {
		return 0, false
	}
	// An entry that seems as young as the look was renewed by the stale read itself.
	at = expiry - c.Plan.CacheTTL
	return at, at >= c.Written && at < c.oldEntries()[0].At-2*instant
}

// mayBeRefilled reports any sign that the old value was cached anew after the write, perhaps for another route's reader.
func (c *staleCase) mayBeRefilled() bool {
	if c.sameEntry() {
		return false
	}
	_, stored := c.storedAfterWrite()
	return stored || c.missedOld() || c.cameBack() || c.replacedEntry() || slices.ContainsFunc(c.Plan.Reads, func(r results.ReadRoute) bool {
		return r.Name != c.Route && c.route().InFrontOf == "" && r.InFrontOf == "" && len(c.oldEntries()) > 0 && c.on(r.Name).missedOld()
	})
}

func (c *staleCase) sameEntryLine() string {
	if !c.sameEntry() {
		return ""
	}
	expiry, _ := c.expiry()
	return fmt.Sprintf("the cache's entry was the one from before the run: it was still to expire at %s", units.Moment(expiry))
}

// replicaBehind returns the last look that found the old value on the replica.
func (c *staleCase) replicaBehind() (results.Look, bool) {
	for _, l := range slices.Backward(c.looks) {
		if l.Replica.Holds == results.HoldsOld {
			return l, true
		}
	}
	return results.Look{}, false
}
