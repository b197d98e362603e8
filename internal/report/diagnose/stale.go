package diagnose

import (
	"cmp"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/results"
)

// sameMoment is how far apart two measured times may be, and still be the same moment.
const sameMoment = 100 * time.Millisecond

// staleRules explain a route's own staleness. Where two fit, the earlier rests on more particular evidence.
var staleRules = []func(*staleCase) *Cause{keptByBrowsers, failover, crossedWrites, lostInFault, replicaLag, invalidatorLag, refillRace, untilExpiry, neverInvalidated}

// staleness explains the worst of the windows over the bound that it can.
func staleness(run *timeline, result assertions.Result) *Cause {
	if result.Assertion.Max == nil {
		return nil
	}
	bound := maxDuration(result)
	for _, window := range result.Windows {
		if window.Age <= bound {
			break
		}
		c := newStaleCase(run, window, bound)
		c.windows = result.Windows
		if cause := c.explain(); cause != nil {
			cause.SetOff, cause.acted = Finding{Claim: KeyWritten, Key: c.Key, Written: c.Known}, results.Span{From: c.Known, To: c.LastStale}
			return cause
		}
	}
	return nil
}

// mostKeptTheirCopy reports whether most writes that were late on the route left a copy that was not fetched again.
// Then writes do not remove copies in time, and one that was fetched just after its write had merely expired then.
func (c *staleCase) mostKeptTheirCopy() bool {
	fates := c.fates(c.Route, c.bound)
	return 2*countFates(fates, func(w fate) bool { return w.kept && (w.Key != c.Key || w.Sent != c.Written) }) > countFates(fates, func(w fate) bool { return w.late })
}

// staleCase is one old value of one key, as one read route showed it.
type staleCase struct {
	*timeline
	assertions.StaleWindow
	keyHistory
	bound time.Duration
	// old sums up the reads of the old value, and fresh those of all that were written after it.
	old, fresh results.Sighting
	probes     []results.Look
	// visited are the routes in front of this one that led to it.
	visited []string
	// windows are all that the bound has.
	windows []assertions.StaleWindow
}

func newStaleCase(run *timeline, window assertions.StaleWindow, bound time.Duration) *staleCase {
	c := &staleCase{timeline: run, StaleWindow: window, keyHistory: run.history(window.Key, window.Route), bound: bound, probes: run.LooksAt(window.Key, window.Route, window.Stale)}
	newer := map[results.Value]bool{window.Fresh: true}
	for _, w := range c.writes {
		if w.Sent > window.Written {
			newer[w.Value] = true
		}
	}
	for _, s := range c.sightings {
		switch {
		case s.Overflow:
		case s.Value == window.Stale:
			c.old.Add(s)
		case newer[s.Value]:
			c.fresh.Add(s)
		}
	}
	return c
}

// onRoute is the same old value on another route, where it may not have been stale at all.
func (c *staleCase) onRoute(route string) *staleCase {
	window := c.StaleWindow
	window.Route, window.EvictedBy = route, ""
	other := newStaleCase(c.timeline, window, c.bound)
	other.LastStale, other.FirstFresh = other.old.LastSent, other.fresh.FirstEnd
	other.Age = max(other.LastStale-other.Known, 0)
	other.AtLeast = other.fresh.Count == 0 || other.fresh.LastSent <= other.LastStale
	other.visited, other.windows = append(slices.Clone(c.visited), c.Route), c.windows
	return other
}

func (c *staleCase) explain() *Cause {
	if cause, settled := c.explainByValues(); settled {
		return cause
	}
	if c.sourceLacksWrite() {
		return nil
	}
	if cause := firstCause(c, staleVariant, staleServer); cause != nil {
		return cause
	}
	if cause, settled := c.explainByRoutes(); settled {
		return cause
	}
	return firstCause(c, staleRules...)
}

// sourceLacksWrite reports whether the database itself does not have the write. No cache is to blame for that.
func (c *staleCase) sourceLacksWrite() bool {
	return len(c.probes) > 0 && c.probes[len(c.probes)-1].Primary.Holds == results.HoldsOld || c.storeIsOld()
}

// storeIsOld reports whether the source of truth lacked the write after the run.
func (c *staleCase) storeIsOld() bool {
	return slices.ContainsFunc(c.audits, func(a results.Audit) bool {
		held := a.Stored
		return held.Problem == "" && !held.Hit && (held.Value == c.Stale || held.Original) &&
			!slices.ContainsFunc(c.writes, func(w results.Write) bool { return w.Value == held.Value && w.Sent > c.Written })
	})
}

// healedBy is the end of the first read after the last one of the old value. It needs AtLeast to be unset.
func (c *staleCase) healedBy() time.Duration {
	return cmp.Or(c.old.Replaced, max(c.fresh.FirstEnd, c.LastStale))
}

// healedAt reports whether the old value was last read, and then replaced, around the given moment.
func (c *staleCase) healedAt(moment, slack time.Duration) bool {
	return !c.AtLeast && c.LastStale-slack <= moment && moment <= c.healedBy()+slack && moment-c.LastStale <= max(slack, c.Age/2)
}

// missedOld reports whether a read that the cache did not answer returned the old value after the write was sent.
// One from before the write that was slow only because the cache hung filled nothing.
func (c *staleCase) missedOld() bool {
	if c.old.Misses == 0 || c.old.LastMissEnd <= c.Written {
		return false
	}
	return c.old.LastMissSent >= c.Written || !c.cacheStalledAtWrite()
}

// onlyHits reports whether the old value is known to have come from the route's cache alone since the write.
func (c *staleCase) onlyHits() bool { return c.old.Hits > 0 && !c.missedOld() || c.timedHits() }

// cached reports whether the route is known to have a cache.
func (c *staleCase) cached() bool { return c.old.Hits+c.fresh.Hits > 0 }

// cameBack reports whether a newer value was read, and then only the old one for at least a fifth of the window.
// Old and new values that alternate do not count: they come from several caches, such as one in each server.
func (c *staleCase) cameBack() bool {
	return !c.route().Browser && c.fresh.Count > 0 && c.fresh.FirstEnd < c.LastStale && c.old.Resumed > c.Written && c.LastStale-c.old.Resumed >= c.Age/5
}

// rewritten reports whether another write may be what ended the staleness.
func (c *staleCase) rewritten() bool {
	return !c.AtLeast && slices.ContainsFunc(c.writes, func(w results.Write) bool {
		return w.Sent > c.Known && w.Sent <= c.healedBy() && w.Ended+sameMoment >= c.LastStale
	})
}

func (c *staleCase) comebackEvidence() Finding {
	if !c.cameBack() {
		return Finding{}
	}
	return Finding{Claim: CameBack, Key: c.Key, Route: c.Route, At: c.fresh.FirstEnd, Span: results.Span{From: c.old.Resumed, To: c.LastStale}}
}

func (c *staleCase) onlyHitsEvidence() Finding {
	if !c.onlyHits() {
		return Finding{}
	}
	if c.timedHits() {
		return Finding{Claim: OldCameQuickly, Written: c.Known, Key: c.Key, Route: c.Route, Length: c.hitTime(), Usual: c.sourceTime()}
	}
	return Finding{Claim: OnlyHitsWereStale, Written: c.Known, Key: c.Key, Route: c.Route, Length: c.Age, AtLeast: c.AtLeast}
}

func (c *staleCase) route() results.ReadRoute { return c.Plan.ReadRoute(c.Route) }

func (c *staleCase) staleFor() Finding {
	return Finding{Claim: StaleFor, Key: c.Key, Route: c.Route, Length: c.Age, AtLeast: c.AtLeast, Until: c.LastStale}
}

// oldEntries are the probes that found the old value in the cache.
func (c *staleCase) oldEntries() []results.Look {
	return slices.DeleteFunc(slices.Clone(c.probes), func(p results.Look) bool { return !c.holdsOld(p) })
}

// holdsOld takes an entry that cannot be read, such as a pickled one, for the old value, if the one from before the
// write could not be read either. A route with a cache of its own in front may be stale whatever that entry holds.
func (c *staleCase) holdsOld(p results.Look) bool {
	if p.Cache.Holds != results.HoldsOther || c.route().Proxy || c.route().InFrontOf != "" {
		return p.Cache.Holds == results.HoldsOld
	}
	return !slices.ContainsFunc(c.Looks, func(l results.Look) bool {
		return l.Cache.Holds == results.HoldsOld || l.Cache.Holds == results.HoldsNew
	})
}

func expiryOf(p results.Look) time.Duration { return p.At + p.Cache.TTL }

// expiry is when the entry with the old value was to end. It is unknown if it moved
// between probes, as when every read extends it or the entry is filled again and again.
func (c *staleCase) expiry() (at time.Duration, known bool) {
	probes := c.oldEntries()
	if len(probes) == 0 || probes[0].Cache.Lasting {
		return 0, false
	}
	at = expiryOf(probes[0])
	return at, !slices.ContainsFunc(probes, func(p results.Look) bool { return (expiryOf(p) - at).Abs() > 2*sameMoment })
}

// firstExpiry is when the entry that preflight saw was to end.
func (c *staleCase) firstExpiry() (at time.Duration, known bool) {
	for _, p := range c.Looks {
		// Preflight's probe has one route's spelling of the value, which says nothing of an entry that cannot be read.
		sameValue := p.Stale == c.Stale || p.Cache.Holds == results.HoldsOther
		if p.Key == c.Key && p.Route == "" && sameValue && c.holdsOld(p) && !p.Cache.Lasting {
			return expiryOf(p), true
		}
	}
	return 0, false
}

// sameEntry reports whether the old value was in the very entry that preflight saw.
func (c *staleCase) sameEntry() bool {
	now, known := c.expiry()
	first, seen := c.firstExpiry()
	return known && seen && (now-first).Abs() <= sameMoment
}

// replacedEntry reports whether the entry that preflight saw would have outlived the write, and yet gave way to another.
func (c *staleCase) replacedEntry() bool {
	now, known := c.expiry()
	first, seen := c.firstExpiry()
	return known && seen && first > c.Known+sameMoment && (now-first).Abs() > sameMoment
}

// storedAfterWrite dates the entry by the TTL that it had left, if the profile states the whole.
func (c *staleCase) storedAfterWrite() (at time.Duration, stored bool) {
	expiry, known := c.expiry()
	if !known || c.Plan.CacheTTL == 0 || c.sameEntry() {
		return 0, false
	}
	// An entry that seems as young as the probe was renewed by the stale read itself.
	at = expiry - c.Plan.CacheTTL
	return at, at >= c.Written && at < c.oldEntries()[0].At-2*sameMoment
}

// mayBeRefilled reports any sign that the old value was cached anew after the write, perhaps for another route's reader.
func (c *staleCase) mayBeRefilled() bool {
	if c.sameEntry() {
		return false
	}
	_, stored := c.storedAfterWrite()
	return stored || c.missedOld() || c.cameBack() && !c.cameBackAfterFault() || c.timedRefill().Claim != NoClaim || c.replacedEntry() || c.fetchedInFront() != nil || slices.ContainsFunc(c.Plan.Reads, func(r results.ReadRoute) bool {
		return r.Name != c.Route && c.route().InFrontOf == "" && r.InFrontOf == "" && len(c.oldEntries()) > 0 && c.onRoute(r.Name).missedOld()
	})
}

// fetchedInFront returns a route in front of this one that may have fetched the old value after the write.
// That read passed through this route's cache, and may have filled it unseen.
func (c *staleCase) fetchedInFront() *staleCase {
	for _, r := range c.Plan.Reads {
		if r.InFrontOf != c.Route || r.Browser {
			continue
		}
		if front := c.onRoute(r.Name); front.missedOld() || front.timed() && !front.unreadAroundWrite() {
			return front
		}
	}
	return nil
}

func (c *staleCase) sameEntryEvidence() Finding {
	if !c.sameEntry() {
		return Finding{}
	}
	expiry, _ := c.expiry()
	return Finding{Claim: SameEntry, At: expiry}
}

// replicaBehind returns the last probe that found the old value on the replica.
func (c *staleCase) replicaBehind() (results.Look, bool) {
	for _, p := range slices.Backward(c.probes) {
		if p.Replica.Holds == results.HoldsOld {
			return p, true
		}
	}
	return results.Look{}, false
}
