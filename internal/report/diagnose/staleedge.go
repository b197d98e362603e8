package diagnose

import (
	"slices"

	"github.com/cachedrill/cachedrill/results"
)

// explainByRoutes sets a route against the one behind it. settled is false if the route's own cache is the one to explain.
func (c *staleCase) explainByRoutes() (cause *Cause, settled bool) {
	switch name := c.route().InFrontOf; {
	case name == "":
		behind := c.guessBehind()
		if behind == nil {
			return nil, false
		}
		return c.explainOutlasting(behind)
	case !slices.ContainsFunc(c.Plan.Reads, func(r results.ReadRoute) bool { return r.Name == name }):
		return nil, false // it is in front of the database
	case slices.Contains(c.visited, name):
		return nil, true
	default:
		behind := c.onRoute(name)
		// A copy that was fetched again after the write shares the blame with where it came from.
		own := float64(c.LastStale-behind.healedBy()) >= (1-mainShare)*float64(c.Age)
		if c.outlasts(behind) && (c.onlyHits() || own || behind.Age <= c.bound) {
			return c.explainOutlasting(behind)
		}
		if behind.Age > 0 {
			return behind.explain(), true
		}
		return nil, behind.fresh.Count+behind.old.Count > 0
	}
}

// explainOutlasting explains a route that stayed stale after the one behind it had healed.
func (c *staleCase) explainOutlasting(behind *staleCase) (cause *Cause, settled bool) {
	refill := c.refillAfterPurge()
	switch {
	case c.route().Browser, c.missedOld() && c.mostKeptTheirCopy():
	case refill.Claim != NoClaim && behind.Age > c.bound && (behind.rewritten() || behind.mayBeRefilled() && behind.cached()):
		return nil, false // the layer behind lost the same race
	case refill.Claim != NoClaim && (behind.Age > 0 || behind.cached() || c.route().Proxy):
		return staleRefill(c, behind, refill), true
	case refill.Claim != NoClaim, c.Plan.Strict && !c.route().Hit && !c.route().Proxy && !c.timedHits():
		return nil, false
	}
	cause = staleEdge(c, behind)
	// That the layer behind healed says little if a fault emptied it, or if other writes do reach this one.
	if lost := neverInvalidated(c); lost != nil && !c.route().Browser && (c.AtLeast || c.rewritten()) && (behind.emptied() || countFates(c.fates(c.Route, c.bound), fate.inTime) > 0) {
		return lost, true
	}
	// It is purged already if some writes arrived in time, and a purge would not help a copy that was fetched after the write.
	if c.missedOld() || countFates(c.fates(c.Route, c.bound), fate.inTime) > 0 || invalidatorLag(c) != nil {
		cause.Defences = slices.DeleteFunc(slices.Clone(cause.Defences), func(defence string) bool { return defence == purgeEdge })
	}
	return cause, true
}

// emptied reports whether the old value lasted until a fault removed entries.
func (c *staleCase) emptied() bool {
	return slices.ContainsFunc(c.faults(anyEffect), func(f Fault) bool {
		return f.evicts && c.Age > 0 && c.LastStale <= f.Acted.To && f.Acted.From <= c.healedBy()
	})
}

// refillAfterPurge finds a miss that returned the old value, so soon after the write for how long its copy then lived that no expiry explains it.
func (c *staleCase) refillAfterPurge() Finding {
	const unlikely = 4
	if c.missedOld() && c.old.Hits > 0 && c.LastStale-c.old.LastMissEnd >= unlikely*(c.old.LastMissSent-c.Known) {
		return Finding{Claim: MissReturnedOld, Key: c.Key, Written: c.Known, Route: c.Route, At: c.old.LastMissEnd, Until: c.LastStale}
	}
	return c.timedRefill()
}

// staleRefill: the route's cache was purged, and filled again from a layer that did not have the write yet.
func staleRefill(c, behind *staleCase, refill Finding) *Cause {
	var lag Finding
	if behind.Age > 0 {
		lag = behind.staleFor()
	}
	return &Cause{
		Kind:     StaleRefill,
		Summary:  Finding{Claim: RefilledFromBehind, Route: c.Route, Behind: behind.Route},
		Evidence: evidence(refill, lag, c.freshBehind(behind)),
		Defences: []string{"have the layer behind fresh first, as by reading the primary for a while after a write", "a short s-maxage on replies that may be out of date", versionedURLs},
	}
}

func (c *staleCase) freshBehind(behind *staleCase) Finding {
	return Finding{Claim: FreshBehind, Behind: behind.Route, Key: c.Key, At: behind.healedBy(), Route: c.Route, Until: c.LastStale}
}

// outlasts reports whether this route was still stale when the other had healed for good.
func (c *staleCase) outlasts(other *staleCase) bool {
	return !other.AtLeast && other.healedBy()+sameMoment < c.LastStale
}

func (c *staleCase) healedElsewhere(suits func(*staleCase) bool) *staleCase {
	for _, route := range c.Plan.Reads {
		if route.Name == c.Route || slices.Contains(c.visited, route.Name) {
			continue
		}
		if other := c.onRoute(route.Name); c.outlasts(other) && suits(other) {
			return other
		}
	}
	return nil
}

// guessBehind finds a route that healed while this one did not. A route without a cache is always
// fresh and shows nothing, unless this one is known to be a proxy or the cache was seen to be right.
func (c *staleCase) guessBehind() *staleCase {
	cacheRight := slices.ContainsFunc(c.probes, func(p results.Look) bool { return p.Cache.Holds == results.HoldsNew })
	return c.healedElsewhere(func(other *staleCase) bool {
		healed := other.healedBy()
		switch {
		case c.missedOld() && c.old.LastMissSent > healed, c.missedOld() && other.Age == 0 && !c.route().Proxy:
			return false // it fills from somewhere else
		case slices.ContainsFunc(c.oldEntries(), func(p results.Look) bool { return p.At > healed }):
			return false
		}
		return other.route().InFrontOf != c.Route && (c.route().Proxy || cacheRight || other.fresh.Hits > 0 && !other.route().Proxy)
	})
}

// staleEdge: a route went on serving the old value after the one behind it had the new.
func staleEdge(c, behind *staleCase) *Cause {
	cause := &Cause{
		Kind:     StaleEdge,
		Summary:  Finding{Claim: EdgeKeptCopy, Route: c.Route, Behind: behind.Route},
		Defences: []string{"a shorter s-maxage or max-age in Cache-Control", purgeEdge, versionedURLs},
	}
	if c.route().Browser {
		cause.Summary.Claim, cause.Defences = BrowsersOutlastedRoute, browserDefences
	}
	// A browser's fetch counts as a hit if the edge had the page, so only an edge is known to have kept one copy.
	detail := c.onlyHitsEvidence()
	if behind.Age > sameMoment && (c.missedOld() || c.route().Browser) {
		detail = Finding{Claim: LifetimesAddUp, Behind: behind.Route, Length: behind.Age, AtLeast: behind.AtLeast}
	}
	cause.Evidence = evidence(c.freshBehind(behind), detail)
	return cause
}

var browserDefences = []string{"a shorter max-age in Cache-Control, since no purge reaches a browser", versionedURLs}

// keptByBrowsers: the route's own server gave the new value, and copies went on showing the old.
func keptByBrowsers(c *staleCase) *Cause {
	if !c.route().Browser || !c.onlyHits() || c.fresh.Count == 0 || c.fresh.FirstEnd > c.LastStale || len(c.oldEntries()) > 0 {
		return nil
	}
	return &Cause{
		Kind:     StaleEdge,
		Summary:  Finding{Claim: BrowsersOutlastedServer, Route: c.Route},
		Evidence: evidence(Finding{Claim: FreshOnServer, Key: c.Key, At: c.fresh.FirstEnd, Until: c.LastStale}),
		Defences: browserDefences,
	}
}
