package results

import (
	"maps"
	"slices"
	"time"
)

// Fate is how a request ended. Counts has a field for each.
type Fate uint8

// The fates of a request.
const (
	Answered Fate = iota
	Unexpected
	Failed
	TimedOut
	Dropped
	Lost
)

// lateAfter is how long after it was due a request counts as Late.
const lateAfter = time.Second

// Outcome is what became of one request.
type Outcome struct {
	Workload         int
	Key              []byte
	Due, Sent, Ended time.Duration
	// Stalled is how long the generator stood still between Sent and Ended.
	Stalled time.Duration
	Fate    Fate
	// Cause comes from a small, fixed set.
	Cause string
	Marks
	// These say whether a read's key existed, as in Counts.
	Found, FalseAbsent, Gone, Created bool
	// Search is nil unless the reply was searched for leaks.
	Search *Search
}

// Marks is what an expected reply said about itself.
type Marks struct {
	Hit, HitField           bool
	Degraded, DegradedField bool
	NoValue                 bool
}

// tally counts the requests that end between two flushes.
type tally struct {
	tick          time.Duration
	workloads     []workloadTally
	free          []*openCell
	reads, misses keyCounter
	failures      keyCounter
	leaks         leakList
	// latency and service are scratch space for draining.
	latency, service Distribution
}

type workloadTally struct {
	writes bool
	cells  map[time.Duration]*openCell
	latest *openCell
}

type openCell struct {
	at                    time.Duration
	counts                Counts
	latency, service, lag Distribution
}

func newTally(plan Plan) *tally {
	t := &tally{tick: plan.Tick, leaks: leakList{rules: plan.Rules, index: map[leakID]int{}}}
	for _, w := range plan.Workloads {
		t.workloads = append(t.workloads, workloadTally{writes: w.Writes, cells: map[time.Duration]*openCell{}})
	}
	return t
}

func (t *tally) add(o *Outcome) {
	w := &t.workloads[o.Workload]
	if w.latest == nil || o.Due < w.latest.at || o.Due >= w.latest.at+t.tick {
		w.latest = t.open(w, o.Due.Truncate(t.tick))
	}
	w.latest.add(o)
	if o.Search != nil {
		w.latest.counts.Privacy.count(o.Search)
		t.leaks.add(o)
	}
	if !w.writes {
		t.reads.add(o.Key)
		if o.HitField && !o.Hit {
			t.misses.add(o.Key)
		} else if o.Fate != Answered && o.Fate != Lost {
			t.failures.add(o.Key)
		}
	}
}

func (t *tally) open(w *workloadTally, at time.Duration) *openCell {
	cell := w.cells[at]
	if cell != nil {
		return cell
	}
	if last := len(t.free) - 1; last >= 0 {
		cell, t.free = t.free[last], t.free[:last]
	} else {
		cell = &openCell{}
	}
	cell.at, w.cells[at] = at, cell
	return cell
}

func (c *openCell) add(o *Outcome) {
	n := &c.counts
	n.Due++
	if o.Cause != "" && o.Fate != TimedOut {
		if n.Causes == nil {
			n.Causes = map[string]int64{}
		}
		n.Causes[o.Cause]++
	}
	n.Dropped += one(o.Fate == Dropped)
	n.Lost += one(o.Fate == Lost)
	if o.Fate == Dropped || o.Fate == Lost {
		return
	}
	n.Sent++
	n.Found += one(o.Found)
	n.FalseAbsent += one(o.FalseAbsent)
	n.Gone += one(o.Gone)
	n.Created += one(o.Created)
	n.Late += one(o.Sent-o.Due > lateAfter)
	c.lag.Record(o.Sent-o.Due, 1)
	if o.Fate == TimedOut {
		n.Timeouts++
		return
	}
	c.latency.Record(o.Ended-o.Due, 1)
	c.service.Record(o.Ended-o.Sent-o.Stalled, 1)
	n.Failed += one(o.Fate == Failed)
	n.Unexpected += one(o.Fate == Unexpected)
	if o.Fate == Answered {
		n.Hits += one(o.Hit && !o.Degraded)
		n.HitField += one(o.HitField)
		n.Degraded += one(o.Degraded)
		n.DegradedField += one(o.DegradedField)
		n.NoValue += one(o.NoValue)
	}
}

func one(counted bool) int64 {
	if counted {
		return 1
	}
	return 0
}

// drain empties the tally into records.
func (t *tally) drain(span Span) ([]record, Recent) {
	var records []record
	recent := Recent{Span: span, ByWorkload: make([]RecentWorkload, len(t.workloads))}
	t.latency.Reset()
	for index := range t.workloads {
		w := &t.workloads[index]
		for _, at := range slices.Sorted(maps.Keys(w.cells)) {
			cell := w.cells[at].pack(index)
			records = append(records, record{Cell: &cell})
			recent.Cells = append(recent.Cells, cell)
			recent.ByWorkload[index].Add(cell.Counts)
			t.latency.Add(cell.Latency)
			t.service.Add(cell.Service)
			t.free = append(t.free, w.cells[at])
		}
		recent.ByWorkload[index].Service = t.service.Histogram()
		t.service.Reset()
		clear(w.cells)
		w.latest = nil
	}
	recent.P99 = t.latency.Percentile(99)
	if hot := (HotKeys{span, t.reads.drain(), t.misses.drain(), t.failures.drain()}); len(hot.Reads)+len(hot.Misses) > 0 {
		records = append(records, record{HotKeys: &hot})
	}
	return records, recent
}

func (c *openCell) pack(workload int) Cell {
	cell := Cell{c.at, workload, c.counts, c.latency.Histogram(), c.service.Histogram(), c.lag.Histogram()}
	c.counts = Counts{}
	c.latency.Reset()
	c.service.Reset()
	c.lag.Reset()
	return cell
}
