package assertions

import (
	"bytes"
	"cmp"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cachedrill/cachedrill/results"
)

// sharedRead is a read of k7, and who sent it.
type sharedRead struct {
	worker     int
	sent, took time.Duration
	value      string
	fate       results.Fate
	hit        bool
}

// script is a run of four seconds in which "new" is written at 1s.
type script struct {
	reads []sharedRead
	// flushAt is when a chaos step empties the cache, if one does.
	flushAt time.Duration
	// offset is each follower's, which its times are already corrected for.
	offset time.Duration
}

// record plays the script on so many workers, or in one process for 0. The leader takes in
// the pieces of their streams that pick chooses, and flushes when it chooses the leader.
func (s script) record(t rapid.TB, workers int, pick func(n int) int) *results.Recording {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	base := newRun(4*sec).wrote("new", sec)
	base.Plan.Workers = workers
	if s.flushAt > 0 {
		base.step("wipe", s.flushAt, s.flushAt, 0)
	}
	// The engine records a read when it ends.
	reads := slices.Clone(s.reads)
	slices.SortStableFunc(reads, func(a, b sharedRead) int { return cmp.Compare(a.sent+a.took, b.sent+b.took) })
	files := make([]bytes.Buffer, max(workers, 1))
	var leader *results.Recorder
	for i := range files {
		r := results.NewRecorder(&files[i], base.Plan, func(text string) string { return text })
		watch := r.Watch("k7", "product")
		if i == 0 {
			leader = r
			watch.Observe(results.Observation{Text: []byte("old"), Sent: -sec, Ended: -sec})
		}
		for now := sec; now <= 5*sec; now += sec {
			for _, read := range reads {
				if ended := read.sent + read.took; read.worker%len(files) == i && now-sec <= ended && ended < now {
					r.Request(&results.Outcome{Due: read.sent, Sent: read.sent, Ended: ended, Fate: read.fate, Marks: results.Marks{Hit: read.hit, HitField: true}})
					if read.fate == results.Answered {
						watch.Observe(results.Observation{Text: []byte(read.value), Sent: read.sent, Ended: ended, Hit: read.hit})
					}
				}
			}
			_, err := r.Flush(now)
			must(err)
		}
		if i > 0 {
			must(r.Finish(5*sec, *base.End))
			leader.Worker(results.Worker{Index: i, Offset: s.offset})
		}
	}
	for range 4 * workers {
		if i := pick(workers); i > 0 {
			must(leader.Absorb(i, files[i].Next(pick(3000))))
		} else {
			_, err := leader.Flush(5 * sec)
			must(err)
		}
	}
	for i := 1; i < workers; i++ {
		must(leader.Absorb(i, files[i].Bytes()))
	}
	leader.Write(base.Writes[0])
	for _, step := range base.Steps {
		leader.Step(step)
	}
	must(leader.Finish(5*sec, *base.End))
	recording, err := results.Read(&files[0])
	must(err)
	return recording
}

func inOrder(int) int { return 0 }

// k6-operator 812: percentiles of workers cannot be averaged.
func TestPercentilesAreOfAllWorkersRequests(t *testing.T) {
	var s script
	for range 9950 {
		s.reads = append(s.reads, sharedRead{worker: 0, sent: 2 * sec, took: ms, value: "new"})
	}
	for range 50 {
		s.reads = append(s.reads, sharedRead{worker: 1, sent: 2 * sec, took: sec, value: "new"})
	}
	r := run{s.record(t, 2, inOrder)}
	check(t, []expectation{
		{"p99", r, Assertion{Metric: "latency", Percentile: 99, Max: limit("100ms")}, Pass, new(0.001), false, ""},
		{"p99.9", r, Assertion{Metric: "latency", Percentile: 99.9, Max: limit("100ms")}, Fail, new(1.0), false, ""},
	})
}

// Locust 2300: an offset that was measured changes nothing, however great.
func TestAClockThreeMinutesOffChangesNoFigure(t *testing.T) {
	s := script{offset: 3 * time.Minute}
	for i := range 400 {
		read := sharedRead{worker: i % 2, sent: time.Duration(i) * 10 * ms, took: ms, value: "new", hit: true}
		if read.sent <= 2510*ms {
			read.value = "old"
		}
		s.reads = append(s.reads, read)
	}
	split := s.record(t, 2, inOrder)
	if split.Workers[1].Offset != s.offset || !reflect.DeepEqual(split.Cells, s.record(t, 0, inOrder).Cells) {
		t.Errorf("workers %+v, cells %+v", split.Workers, split.Cells)
	}
	check(t, []expectation{
		{"the window", run{split}, oneSecond, Fail, new(1.51), false, "still read at 2.51s"},
		{"each second", run{split}, Assertion{Metric: "hit_ratio", Min: limit("100%"), Every: sec}, Pass, new(1.0), false, "held in all 4"},
	})
}

// No worker saw both the last stale read and the one after it, which was on its way when the cache was emptied.
func TestAFlushDuringTheHealingReadIsNoCure(t *testing.T) {
	s := script{flushAt: 3950 * ms, reads: []sharedRead{
		{worker: 0, sent: 1050 * ms, took: 300 * ms, value: "new"},
		{worker: 0, sent: 1700 * ms, took: 150 * ms, value: "old"},
		{worker: 1, sent: 3900 * ms, took: 100 * ms, value: "new"},
	}}
	check(t, []expectation{
		{"one process", run{s.record(t, 0, inOrder)}, oneSecond, Inconclusive, new(0.7), true, `chaos step "wipe"`},
		{"two workers", run{s.record(t, 2, inOrder)}, oneSecond, Inconclusive, new(0.7), true, `chaos step "wipe"`},
	})
}
