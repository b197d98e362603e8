package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

// WrongPersona is a cache that gave one visitor the reply made for another.
const WrongPersona Kind = "wrong-persona"

const leaksMetric = "leaks"

// wrongPersona names a cache only if it is implicated. A text or a value that also comes
// on misses may be the origin's own mistake, unless it is private to someone else.
func wrongPersona(result assertions.Result) *Cause {
	var all, hits, misses, implicating int64
	for _, leak := range result.Leaks {
		all, hits, misses = all+leak.Count, hits+leak.Hits, misses+leak.Misses
		if leak.Broke.Kind == results.Private || leak.Misses == 0 && (leak.Hits > 0 || leak.Owner != "") {
			implicating += leak.Count
		}
	}
	mostly := func(part int64) bool { return part > 0 && float64(part) >= most*float64(all) }
	if !mostly(implicating) {
		return nil
	}
	worst := result.Leaks[0]
	cause := &Cause{
		Kind:    WrongPersona,
		Summary: fmt.Sprintf("a cache on the route %s gave one visitor the reply that was made for another", worst.Route),
	}
	layer := "no reply said whether it was a hit; give the route a hit test to tell which cache it is"
	switch {
	case mostly(misses):
		cause.Summary = fmt.Sprintf("something behind the cache that the route %s reports on gave one visitor the reply that was made for another", worst.Route)
		layer = percent(float64(misses)/float64(all)) + " of the leaks were misses, so look for an inner cache or shared state, unless the text is on everybody's page"
	case hits+misses > 0:
		layer = percent(float64(hits)/float64(all)) + " of the leaks were cache hits"
	}
	first := slices.MinFunc(result.Leaks, func(a, b assertions.Leak) int { return cmp.Compare(a.First, b.First) })
	cause.Evidence = lines(layer, fmt.Sprintf("the first was at %s, for %.80q", units.Moment(first.First), first.Key))
	for _, leak := range result.Leaks {
		if defence := defenceAgainst(leak); !slices.Contains(cause.Defences, defence) {
			cause.Defences = append(cause.Defences, defence)
		}
	}
	return cause
}

func defenceAgainst(leak assertions.Leak) string {
	switch {
	case leak.Status >= 400:
		return "do not store error pages"
	case leak.Broke.Kind == results.Private && leak.InHeaders == leak.Count:
		return "never store a reply that sets a cookie or has another personal header"
	case leak.Broke.Kind == results.Private:
		return "send Cache-Control: private with personal replies, and let no minimum TTL override it"
	case leak.Broke.Kind == results.MustSee:
		return "put every header that the reply depends on into the cache key"
	}
	return "strip the headers that the origin reflects, or put them into the cache key"
}
