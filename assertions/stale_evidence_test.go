package assertions

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// inRounds makes a run strict, and adds a round of a key at each time.
func (r run) inRounds(key string, times ...time.Duration) run {
	r.Plan.Strict = true
	for _, at := range times {
		r.Rounds = append(r.Rounds, results.Round{Key: key, Route: "product", Sent: at, LastSent: at + ms, Reads: 32})
	}
	slices.SortStableFunc(r.Rounds, func(a, b results.Round) int { return cmp.Compare(a.Sent, b.Sent) })
	return r
}

// besideTested adds writes to other keys that are tested in full.
func (r run) besideTested(keys int) run {
	for i := range keys {
		key := fmt.Sprint("other", i)
		named := func(s *results.Sighting) { s.Key = key }
		r.saw("old", -sec, 19700*ms, named).wrote("new", 20*sec, func(w *results.Write) { w.Key = key }).saw("new", 21010*ms, 29*sec, named)
		r.inRounds(key, 19700*ms, 21005*ms)
	}
	return r
}

func TestAStrictPassRestsOnRounds(t *testing.T) {
	// The write is at 10s.
	changed := func(lastOld, firstNew time.Duration) run {
		return old(lastOld, replaced(firstNew)).wrote("new", 10*sec).saw("new", firstNew, 29*sec)
	}
	wipedAt := func(at time.Duration, r run) run { return r.step("wipe", at, at, 5*ms) }
	late := func() run { return changed(9700*ms, 14*sec).inRounds("k7", 9700*ms, 14*sec) }
	outage := func(r *results.Recording) { r.Rounds[1].Failed = true }
	busy := func(r *results.Recording) { r.Sightings[1].Count, r.Sightings[1].FirstEnd = 1000, 10010*ms }
	check(t, []expectation{
		{"primed, and read in time", changed(9700*ms, 11010*ms).inRounds("k7", 9700*ms, 11005*ms), oneSecond, Pass, new(0.0), false, "extra reads"},
		{"not primed", changed(-sec, 11010*ms).inRounds("k7", 11005*ms), oneSecond, Inconclusive, nil, false, "not read shortly before"},
		{"primed by traffic", changed(9900*ms, 11010*ms).inRounds("k7", 11005*ms), oneSecond, Pass, nil, false, ""},
		{"read late", late(), oneSecond, Inconclusive, nil, false, "not read in time"},
		{"read late, in a run that is not strict", late().with(func(r *results.Recording) { r.Plan.Strict = false }), oneSecond, Pass, nil, false, ""},
		{"read late, but by much traffic in time", late().with(busy), oneSecond, Pass, nil, false, ""},
		{"one late in a hundred", late().besideTested(99), oneSecond, Pass, nil, false, "under 1%"},
		{"one late in ninety-nine", late().besideTested(98), oneSecond, Inconclusive, nil, false, "not read in time"},
		{"an outage at the bound", late().inRounds("k7", 11005*ms).with(outage), oneSecond, Pass, nil, false, ""},
		{"fresh before a flush", wipedAt(10500*ms, changed(9700*ms, 10260*ms).inRounds("k7", 9700*ms, 10250*ms)), oneSecond, Pass, nil, false, ""},
		{"unread before a flush", wipedAt(10500*ms, changed(9700*ms, 11010*ms).inRounds("k7", 9700*ms, 11005*ms)), oneSecond, Inconclusive, nil, false, "had not been read"},
		{
			"stale before a flush", wipedAt(10500*ms, changed(10476*ms, 11010*ms).inRounds("k7", 9700*ms, 10475*ms, 11005*ms)).besideTested(200),
			oneSecond, Inconclusive, new(0.476), true, `and chaos step "wipe" could have cleared`,
		},
		{
			"a flush that came too soon, beside writes that had longer", wipedAt(10100*ms, changed(10076*ms, 11010*ms).inRounds("k7", 9700*ms, 10075*ms, 11005*ms)).besideTested(3),
			oneSecond, Pass, nil, true, "rests on the others",
		},
		{"outlived a flush", wipedAt(10500*ms, changed(10700*ms, 11010*ms).inRounds("k7", 9700*ms, 11005*ms)), oneSecond, Pass, new(0.7), false, ""},
		{"absent before its delete", changed(9700*ms, 11010*ms).wrote("", 29500*ms).saw("", 12*sec, 31*sec).inRounds("k7", 9700*ms, 11005*ms, 29200*ms, 30505*ms), oneSecond, Inconclusive, nil, false, "before it was deleted"},
	})
}

func TestAWriteMustMeetTheFaultThatItWasDueIn(t *testing.T) {
	// The write is due at 6s, and ends at 10s. The fault begins at 5s.
	during := func(lag, until, sent time.Duration) run {
		r := old(9700*ms, replaced(11010*ms)).wrote("new", 10*sec, func(w *results.Write) { w.Due, w.Sent = 6*sec, sent })
		r.saw("new", 11010*ms, 29*sec).inRounds("k7", 5700*ms, 11005*ms).step("lag", 5*sec, until, 5*ms)
		r.Plan.Steps[0].Lag = lag
		return r
	}
	check(t, []expectation{
		{"sent after it", during(0, 8*sec, 9*sec), oneSecond, Inconclusive, nil, false, "when that was over"},
		{"sent in it, and held up by it", during(0, 8*sec, 6*sec), oneSecond, Pass, nil, false, ""},
		{"stored after a lag", during(sec, 8*sec, 6*sec), oneSecond, Inconclusive, nil, false, "when that was over"},
		{"stored late, but within the lag", during(sec, 12*sec, 9*sec), oneSecond, Pass, nil, false, ""},
		{"due as it ends", during(sec, 6010*ms, 9*sec), oneSecond, Pass, nil, false, ""},
	})
}
