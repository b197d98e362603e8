package diagnose

import (
	"cmp"
	"slices"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/results"
)

// leaked explains the commoner of two kinds of leak: another key's reply, or another visitor's.
func leaked(run *timeline, result assertions.Result) *Cause {
	if len(result.Leaks) > 0 && result.Leaks[0].Rule == results.AnotherKey {
		return wrongKey(run, 1)
	}
	result.Leaks = slices.DeleteFunc(slices.Clone(result.Leaks), func(leak assertions.Leak) bool { return leak.Rule == results.AnotherKey })
	return wrongPersona(result)
}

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
	mostly := func(part int64) bool { return part > 0 && float64(part) >= mainShare*float64(all) }
	if !mostly(implicating) {
		return nil
	}
	worst := result.Leaks[0]
	cause := &Cause{
		Kind:    WrongPersona,
		Summary: Finding{Claim: CacheLeaked, Route: worst.Route},
	}
	layer := Finding{Claim: LeaksUnmarked}
	switch {
	case mostly(misses):
		cause.Summary.Claim = LeakedBehindCache
		layer = Finding{Claim: LeaksWereMisses, Percent: percent(float64(misses) / float64(all))}
	case hits+misses > 0:
		layer = Finding{Claim: LeaksWereHits, Percent: percent(float64(hits) / float64(all))}
	}
	first := slices.MinFunc(result.Leaks, func(a, b assertions.Leak) int { return cmp.Compare(a.First, b.First) })
	cause.Evidence = evidence(layer, Finding{Claim: FirstLeak, At: first.First, Key: first.Key})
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
