package assertions

import (
	"testing"

	"github.com/cachedrill/cachedrill/results"
)

func TestReadersWithTheWritersCredentialsMustStillUseTheCache(t *testing.T) {
	// The write is at 10s. Before it, the reads were hits.
	missing := func(changes ...func(*results.Recording)) run {
		r := old(9700*ms, replaced(11010*ms)).wrote("new", 10*sec).saw("new", 11010*ms, 29*sec).inRounds("k7", 9700*ms, 11005*ms)
		r.Plan.SharedCookie = []string{"product"}
		r.Sightings[0].Hits = 5
		r.Sightings[1].Hits, r.Sightings[1].Misses, r.Sightings[1].LastMissSent = 5, 50, 20*sec
		for _, change := range changes {
			r = r.with(change)
		}
		return r
	}
	unmarked := func(r *results.Recording) { r.Sightings[0].Hits, r.Sightings[1].Hits, r.Sightings[1].Misses = 0, 0, 0 }
	check(t, []expectation{
		{"misses for ten seconds", missing(), oneSecond, Inconclusive, nil, false, "look like the writer"},
		{"with cookies of their own", missing(func(r *results.Recording) { r.Plan.SharedCookie = nil }), oneSecond, Pass, nil, false, ""},
		{"a hit in time", missing(func(r *results.Recording) { r.Rounds[1].Answers = []results.Answer{{Value: value("new"), Hit: true}} }), oneSecond, Pass, nil, false, ""},
		{"one miss, and then hits", missing(func(r *results.Recording) { r.Sightings[1].LastMissSent = 11005 * ms }), oneSecond, Pass, nil, false, ""},
		{"stale for a moment", missing(func(r *results.Recording) { r.Sightings[0].LastSent = 10200 * ms }), oneSecond, Pass, nil, false, ""},
		{"never a hit", missing(func(r *results.Recording) { r.Sightings[0].Hits, r.Sightings[1].Hits = 0, 0 }), oneSecond, Inconclusive, nil, false, "look like the writer"},
		{"no hit marker", missing(unmarked), oneSecond, Inconclusive, nil, false, "repeat them under the route's"},
		{"no hit marker, but stale for a moment", missing(unmarked, func(r *results.Recording) { r.Sightings[0].LastSent = 10200 * ms }), oneSecond, Pass, nil, false, ""},
		{"no hit marker, and the cookie is the route's own", missing(unmarked, func(r *results.Recording) { r.Plan.SharedCookie = nil }), oneSecond, Pass, nil, false, ""},
	})
}
