//go:build !race

package assertions

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/results"
)

func TestSweepAnySplitIsJudgedAsTheWhole(t *testing.T) {
	slow.Skip(t)
	list := []Assertion{
		oneSecond,
		{Metric: "latency", Percentile: 90, Max: limit("300ms")},
		{Metric: "error_ratio", Max: limit("20%"), Every: 2 * sec},
		{Metric: "hit_ratio", Min: limit("40%")},
	}
	rapid.Check(t, func(t *rapid.T) {
		moment := func(name string, last int) time.Duration {
			return time.Duration(rapid.IntRange(1, last).Draw(t, name)) * 50 * ms
		}
		var s script
		heals := moment("heals", 79)
		if rapid.Bool().Draw(t, "flush") {
			s.flushAt = moment("flush at", 79)
		}
		for range rapid.IntRange(1, 12).Draw(t, "reads") {
			read := sharedRead{worker: rapid.IntRange(0, 3).Draw(t, "worker"), sent: moment("sent", 79), took: moment("took", 8), value: "old", hit: rapid.Bool().Draw(t, "hit")}
			if read.sent > sec && (read.sent > heals || rapid.Bool().Draw(t, "fresh")) {
				read.value = "new"
			}
			read.fate = rapid.SampledFrom([]results.Fate{results.Answered, results.Answered, results.Answered, results.Failed}).Draw(t, "fate")
			s.reads = append(s.reads, read)
		}
		workers := rapid.IntRange(2, 4).Draw(t, "workers")
		whole, ordered := s.record(t, 0, inOrder), s.record(t, workers, inOrder)
		split := s.record(t, workers, func(n int) int { return rapid.IntRange(0, n-1).Draw(t, "pick") })
		if !reflect.DeepEqual(split.Cells, whole.Cells) || !reflect.DeepEqual(split.Sightings, ordered.Sightings) {
			t.Fatalf("cells %+v\nwant %+v\nsightings %+v\nwant %+v", split.Cells, whole.Cells, split.Sightings, ordered.Sightings)
		}
		got, want := Judge(split, list), Judge(whole, list)
		if s.flushAt > 0 {
			// Healing may be dated too late to tell it from the flush, which must only ever cost a pass.
			g, w := got.Results[0], want.Results[0]
			if g.Verdict != w.Verdict && (w.Verdict != Pass || g.Verdict != Inconclusive || !g.AtLeast) || !reflect.DeepEqual(g.Observed, w.Observed) {
				t.Fatalf("got %+v\nwant %+v", g, w)
			}
			if s.flushMayHaveHealed() && (g.Verdict == Pass || w.Verdict == Pass) {
				t.Fatalf("a flush passed for a cure: %+v\nin one process %+v", g, w)
			}
			got, want = Judgement{Results: got.Results[1:]}, Judgement{Results: want.Results[1:]}
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v\nwant %+v", got, want)
		}
	})
}

// flushMayHaveHealed reports whether no read showed the new value between the last stale read and the flush.
func (s script) flushMayHaveHealed() bool {
	var lastStale time.Duration
	for _, read := range s.reads {
		if read.fate == results.Answered && read.value == "old" {
			lastStale = max(lastStale, read.sent)
		}
	}
	return sec < lastStale && lastStale <= s.flushAt && !slices.ContainsFunc(s.reads, func(read sharedRead) bool {
		return read.fate == results.Answered && read.sent > lastStale && read.sent+read.took < s.flushAt
	})
}
