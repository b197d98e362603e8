package results

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"time"
)

// maxStartDelay is how long after the barrier a worker may start without being late.
const maxStartDelay = 250 * time.Millisecond

// Worker is what became of one process of a run on many. The leader is number 0, and
// the recording is on its clock.
type Worker struct {
	Index int    `json:"index"`
	Name  string `json:"name,omitempty"`
	// Offset is how far its clock was from the leader's, give or take Uncertainty.
	Offset      time.Duration `json:"offset,omitempty"`
	Uncertainty time.Duration `json:"uncertainty,omitempty"`
	StartedLate time.Duration `json:"started_late,omitempty"`
	// Problem says why it did not do its share, as in "it went silent at 12s".
	Problem string `json:"problem,omitempty"`

	// The recorder fills in the rest from what has arrived, so that none of it rests on a worker's word.

	// Sent counts its requests, and Bytes what it sent to the leader.
	Sent  int64 `json:"sent,omitempty"`
	Bytes int64 `json:"bytes,omitempty"`
	// Reached is the time up to which its load is on record.
	Reached time.Duration `json:"reached,omitempty"`
	// Finished is set once the end of its own recording has arrived.
	Finished bool `json:"finished,omitempty"`
}

func (w Worker) String() string {
	if w.Name == "" {
		return fmt.Sprint("worker ", w.Index)
	}
	return fmt.Sprintf("worker %d (%s)", w.Index, w.Name)
}

// Late reports whether the worker started too long after the others for the load to be the profile's.
func (w Worker) Late() bool { return w.StartedLate > maxStartDelay }

// Crew lists all of the plan's workers, with a Problem for one that was never heard of.
func (r *Recording) Crew() []Worker {
	all := make([]Worker, max(r.Plan.Workers, 0))
	for i := range all {
		all[i] = Worker{Index: i, Problem: "it never joined the run"}
	}
	if len(all) > 0 {
		all[0] = Worker{Finished: r.End != nil} // the recording itself is the leader's
	}
	for _, w := range r.Workers {
		if w.Index >= 0 && w.Index < len(all) {
			all[w.Index] = w
		}
	}
	return all
}

// ClockUncertainty is the most by which a time that a follower recorded can be off.
func (r *Recording) ClockUncertainty() (most time.Duration) {
	for _, w := range r.Workers {
		if w.Index < r.Plan.Workers {
			most = max(most, w.Uncertainty)
		}
	}
	return most
}

// Absences has a span for each stretch of the run that lacks one worker's share of the reads.
func (r *Recording) Absences() []Span {
	end := r.Plan.Duration
	if r.End != nil {
		end = min(end, r.End.At)
	}
	var spans []Span
	for _, w := range r.Crew() {
		until := end
		if w.Index > 0 && (!w.Finished || w.Problem != "") {
			until = min(end, w.Reached)
		}
		if w.Late() {
			spans = append(spans, Span{0, min(w.StartedLate, until)})
		}
		spans = append(spans, Span{until, end})
	}
	return slices.DeleteFunc(spans, func(s Span) bool { return s.From >= s.To })
}

// Worker records the latest state of a worker. A follower that it is never called for counts as missing.
func (r *Recorder) Worker(w Worker) {
	if w.Index < 0 || w.Index >= maxWorkers {
		return
	}
	w.Name, w.Problem = r.redact(w.Name), r.redact(w.Problem)
	r.workers.mu.Lock()
	defer r.workers.mu.Unlock()
	m := r.workers.worker(w.Index)
	m.described, m.reported = true, w
}

const (
	// maxWait is how long a second is held back for a follower's part of it.
	maxWait = 2 * time.Second
	// maxAhead bounds the seconds that are held.
	maxAhead = time.Minute
	// earlyFlush allows for a follower's clock being corrected as it flushes.
	earlyFlush = 100 * time.Millisecond
)

// second sums up the requests that ended within one second, on any number of workers.
type second struct {
	workloads []RecentWorkload
	latency   Histogram
}

func (s *second) addWorkload(index int, counts Counts, service Histogram) {
	for len(s.workloads) <= index {
		s.workloads = append(s.workloads, RecentWorkload{})
	}
	w := &s.workloads[index]
	w.Add(counts)
	w.Service = w.Service.plus(service)
}

func (s *second) addCell(cell Cell) {
	s.addWorkload(cell.Workload, cell.Counts, cell.Service)
	s.latency = s.latency.plus(cell.Latency)
}

func (s *second) add(other second) {
	for i, w := range other.workloads {
		s.addWorkload(i, w.Counts, w.Service)
	}
	s.latency = s.latency.plus(other.latency)
}

// secondQueue lines up the workers' flushes. Taking them as they come would show a dip whenever one is
// late, and let an abort rule take the healthy workers' part of a second for a recovery.
type secondQueue struct {
	// waiting begins with the second that follows shown.
	waiting []second
	shown   time.Duration

	ownSent    int64
	ownFlushed time.Duration
}

func wholeSeconds(flushed time.Duration) time.Duration {
	return (flushed + earlyFlush).Truncate(time.Second)
}

// add files a worker's flush under its second. If that was shown already, it goes into the next one.
func (q *secondQueue) add(flushed time.Duration, part second) {
	index := int(min(max(wholeSeconds(flushed)-q.shown-time.Second, 0), maxAhead) / time.Second)
	for len(q.waiting) <= index {
		q.waiting = append(q.waiting, second{})
	}
	q.waiting[index].add(part)
}

// take removes and sums the seconds up to a moment.
func (q *secondQueue) take(until time.Duration) (sum second) {
	n := min(int((until-q.shown)/time.Second), len(q.waiting))
	for _, s := range q.waiting[:n] {
		sum.add(s)
	}
	q.waiting, q.shown = q.waiting[n:], until
	return sum
}

// alignSeconds replaces the leader's own figures with the next second that is complete, or overdue.
func (c *workerSet) alignSeconds(now time.Duration, recent *Recent) {
	q := &c.seconds
	var own second
	for _, cell := range recent.Cells {
		q.ownSent += cell.Sent
		own.addCell(cell)
	}
	q.ownFlushed = now
	if c.plan.Workers == 1 {
		return
	}
	q.add(now, own)

	complete := wholeSeconds(now)
	for index := 1; index < c.plan.Workers; index++ {
		if m := c.byIndex[index]; m == nil {
			complete = 0
		} else if m.end == nil && m.refusal == "" && m.reported.Problem == "" {
			complete = min(complete, wholeSeconds(m.flushed))
		}
	}
	until := max(min(complete, q.shown+time.Second), wholeSeconds(now)-maxWait)
	clear(recent.ByWorkload)
	recent.P99, recent.Waiting = 0, until <= q.shown
	if recent.Waiting {
		return
	}
	recent.Span.From = now - (until - q.shown)
	sum := q.take(until)
	copy(recent.ByWorkload, sum.workloads)
	var latency Distribution
	latency.Add(sum.latency)
	recent.P99 = latency.Percentile(99)
}

func (c *Cell) merge(part Cell) {
	c.Add(part.Counts)
	c.Latency, c.Service, c.Lag = c.Latency.plus(part.Latency), c.Service.plus(part.Service), c.Lag.plus(part.Lag)
}

func compareCells(a, b Cell) int { return cmp.Or(cmp.Compare(a.At, b.At), a.Workload-b.Workload) }

func compareLeaks(a, b Leak) int {
	return cmp.Or(cmp.Compare(a.First, b.First), a.Workload-b.Workload, a.Rule-b.Rule, cmp.Compare(a.Viewer, b.Viewer), cmp.Compare(a.Owner, b.Owner))
}

// compareSightings keeps those of one key and route together, in order of appearance.
func compareSightings(a, b Sighting) int {
	if byPlace := cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Route, b.Route), cmp.Compare(a.FirstEnd, b.FirstEnd)); byPlace != 0 {
		return byPlace
	}
	flags := func(s Sighting) int64 { return oneIf(s.Value.Absent) + 2*oneIf(s.Version.Known) + 4*oneIf(s.Overflow) }
	return cmp.Or(cmp.Compare(a.Value.Text, b.Value.Text), cmp.Compare(a.Version.Number, b.Version.Number), cmp.Compare(flags(a), flags(b)))
}

// mergeWorkers sorts a recording of many workers, so that the order of arrival does not matter, and adds what no one of them could see.
func (r *Recording) mergeWorkers() {
	slices.SortFunc(r.Workers, func(a, b Worker) int { return cmp.Compare(a.Index, b.Index) })
	slices.SortFunc(r.Leaks, compareLeaks)
	slices.SortFunc(r.Sightings, compareSightings)
	for rest := r.Sightings; len(rest) > 0; {
		n := sort.Search(len(rest), func(i int) bool { return rest[i].Key != rest[0].Key || rest[i].Route != rest[0].Route })
		dateReplacements(rest[:n])
		rest = rest[n:]
	}
}

// dateReplacements finds when one value of a key and route gave way to another, across workers. If worker 1
// last read "a" at 5s and worker 2 first read "b" at 6s, neither saw "a" replaced, but together they did.
//
// Only each value's first and last reads are known. So Replaced can be later than one process
// would have found, or missing, but never earlier: that would credit a cache with a fault's eviction.
func dateReplacements(values []Sighting) {
	byFirst := slices.SortedFunc(slices.Values(values), func(a, b Sighting) int { return cmp.Compare(a.FirstSent, b.FirstSent) })
	for i := len(byFirst) - 2; i >= 0; i-- {
		byFirst[i].FirstEnd = min(byFirst[i].FirstEnd, byFirst[i+1].FirstEnd)
	}
	lastReads := make([]time.Duration, len(values))
	for i := range values {
		lastReads[i] = values[i].LastSent
	}
	slices.Sort(lastReads)
	for i := range values {
		s := &values[i]
		if next := sort.Search(len(byFirst), func(j int) bool { return byFirst[j].FirstSent > s.LastSent }); next < len(byFirst) {
			s.Replaced = earliestSet(s.Replaced, byFirst[next].FirstEnd)
		}
		if before, _ := slices.BinarySearch(lastReads, s.LastSent); before > 0 {
			s.Resumed = max(s.Resumed, lastReads[before-1], s.FirstSent)
		}
	}
}

// earliestSet is the earlier of two times, where 0 means never.
func earliestSet(a, b time.Duration) time.Duration { return min(cmp.Or(a, b), cmp.Or(b, a)) }
