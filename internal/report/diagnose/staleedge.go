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
		return staleEdge(c, behind), true
	case !slices.ContainsFunc(c.Plan.Reads, func(r results.ReadRoute) bool { return r.Name == name }):
		return nil, false // it is in front of the database
	case slices.Contains(c.visited, name):
		return nil, true
	default:
		behind := c.onRoute(name)
		// A copy that was fetched again after the write shares the blame with where it came from.
		own := float64(c.LastStale-behind.healedBy()) >= (1-mainShare)*float64(c.Age)
		if c.outlasts(behind) && (c.onlyHits() || own || behind.Age <= c.bound) {
			return staleEdge(c, behind), true
		}
		if behind.Age > 0 {
			return behind.explain(), true
		}
		return nil, behind.fresh.Count+behind.old.Count > 0
	}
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
		Defences: []string{"a shorter s-maxage or max-age in Cache-Control", "purge the edge on a write", "versioned URLs"},
	}
	if c.route().Browser {
		cause.Summary.Claim, cause.Defences = BrowsersOutlastedRoute, browserDefences
	}
	// A browser's fetch counts as a hit if the edge had the page, so only an edge is known to have kept one copy.
	detail := c.onlyHitsEvidence()
	if behind.Age > sameMoment && (c.missedOld() || c.route().Browser) {
		detail = Finding{Claim: LifetimesAddUp, Behind: behind.Route, Length: behind.Age, AtLeast: behind.AtLeast}
	}
	cause.Evidence = evidence(Finding{Claim: FreshBehind, Behind: behind.Route, Key: c.Key, At: behind.healedBy(), Route: c.Route, Until: c.LastStale}, detail)
	return cause
}

var browserDefences = []string{"a shorter max-age in Cache-Control, since no purge reaches a browser", "versioned URLs"}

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
