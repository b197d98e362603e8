package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

// The kinds of cause for stale reads.
const (
	NeverInvalidated Kind = "never-invalidated"
	RefillRace       Kind = "refill-race"
	ReplicaLag       Kind = "replica-lag"
	TTL              Kind = "ttl"
	StaleEdge        Kind = "stale-edge"
	CrossedWrites    Kind = "crossed-writes"
	InvalidatorLag   Kind = "invalidator-lag"
	Failover         Kind = "failover"
)

// instant is how far apart two measured times may be, and still be the same moment.
const instant = 100 * time.Millisecond

// staleRules explain a route's own staleness. Where two fit, the earlier rests on more particular evidence.
var staleRules = []func(*staleCase) *Cause{keptByBrowsers, failover, crossedWrites, replicaLag, invalidatorLag, refillRace, untilExpiry, neverInvalidated}

// staleness explains the worst of the windows over the bound that it can.
func staleness(run *timeline, result assertions.Result) *Cause {
	if result.Assertion.Max == nil {
		return nil
	}
	bound := time.Duration(result.Assertion.Max.Value * float64(time.Second))
	for _, window := range result.Windows {
		if window.Age <= bound {
			break
		}
		if cause := newStaleCase(run, window, bound).explain(); cause != nil {
			return cause
		}
	}
	return nil
}

// staleCase is one old value of one key, as one read route showed it.
type staleCase struct {
	*timeline
	assertions.StaleWindow
	bound time.Duration
	// old sums up the reads of the old value, and fresh those of all that were written after it.
	old, fresh results.Sighting
	looks      []results.Look
	// passed are the routes in front of this one that led to it.
	passed []string
}

func newStaleCase(run *timeline, window assertions.StaleWindow, bound time.Duration) *staleCase {
	c := &staleCase{timeline: run, StaleWindow: window, bound: bound, looks: run.LooksAt(window.Key, window.Route, window.Stale)}
	newer := map[results.Value]bool{window.Fresh: true}
	for _, w := range run.Writes {
		if w.Key == window.Key && w.Sent > window.Written {
			newer[w.Value] = true
		}
	}
	for _, s := range run.Sightings {
		switch {
		case s.Key != window.Key || s.Route != window.Route || s.Overflow:
		case s.Value == window.Stale:
			c.old.Add(s)
		case newer[s.Value]:
			c.fresh.Add(s)
		}
	}
	return c
}

// on is the same old value on another route, where it may not have been stale at all.
func (c *staleCase) on(route string) *staleCase {
	window := c.StaleWindow
	window.Route, window.EvictedBy = route, ""
	other := newStaleCase(c.timeline, window, c.bound)
	other.LastStale, other.FirstFresh = other.old.LastSent, other.fresh.FirstEnd
	other.Age = max(other.LastStale-other.Known, 0)
	other.AtLeast = other.fresh.Count == 0 || other.fresh.LastSent <= other.LastStale
	other.passed = append(slices.Clone(c.passed), c.Route)
	return other
}

func (c *staleCase) explain() *Cause {
	// No cache is to blame for a write that the database itself does not have.
	if len(c.looks) > 0 && c.looks[len(c.looks)-1].Primary.Holds == results.HoldsOld || c.storeIsOld() {
		return nil
	}
	if cause, settled := c.explainByRoutes(); settled {
		return cause
	}
	for _, try := range staleRules {
		if cause := try(c); cause != nil {
			return cause
		}
	}
	return nil
}

// storeIsOld reports whether the source of truth lacked the write after the run.
func (c *staleCase) storeIsOld() bool {
	return slices.ContainsFunc(c.Audits, func(a results.Audit) bool {
		held := a.Stored
		return a.Key == c.Key && held.Problem == "" && !held.Hit && (held.Value == c.Stale || held.Original) &&
			!slices.ContainsFunc(c.Writes, func(w results.Write) bool { return w.Key == c.Key && w.Value == held.Value && w.Sent > c.Written })
	})
}

func (c *staleCase) route() results.ReadRoute {
	if i := slices.IndexFunc(c.Plan.Reads, func(r results.ReadRoute) bool { return r.Name == c.Route }); i >= 0 {
		return c.Plan.Reads[i]
	}
	return results.ReadRoute{Name: c.Route}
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
func (c *staleCase) missedOld() bool { return c.old.Misses > 0 && c.old.LastMissEnd > c.Written }

// onlyHits reports whether the old value is known to have come from the route's cache alone since the write.
func (c *staleCase) onlyHits() bool { return c.old.Hits > 0 && !c.missedOld() }

// cameBack reports whether a newer value was read, and then the old one without a break for a good part of
// its time. Values that take turns are those of several caches, such as one in each server or browser.
func (c *staleCase) cameBack() bool {
	return !c.route().Browser && c.fresh.Count > 0 && c.fresh.FirstEnd < c.LastStale && c.old.Resumed > c.Written && c.LastStale-c.old.Resumed >= c.Age/5
}

// rewritten reports whether another write may be what ended the staleness.
func (c *staleCase) rewritten() bool {
	return !c.AtLeast && slices.ContainsFunc(c.Writes, func(w results.Write) bool {
		return w.Key == c.Key && w.Sent > c.Known && w.Sent <= c.healedBy() && w.Ended+instant >= c.LastStale
	})
}

func (c *staleCase) subject() string { return fmt.Sprintf("%q on %q", c.Key, c.Route) }

func (c *staleCase) lasted() string {
	if c.AtLeast {
		return "at least " + units.Duration(c.Age)
	}
	return units.Duration(c.Age)
}

func (c *staleCase) comebackLine() string {
	if !c.cameBack() {
		return ""
	}
	return fmt.Sprintf("%s had the new value at %s, and the old one again from %s to %s",
		c.subject(), units.Moment(c.fresh.FirstEnd), units.Moment(c.old.Resumed), units.Moment(c.LastStale))
}

func (c *staleCase) onlyHitsLine() string {
	if !c.onlyHits() {
		return ""
	}
	return fmt.Sprintf("after the write at %s, no miss returned the old value of %s, but hits did for %s", units.Moment(c.Known), c.subject(), c.lasted())
}
