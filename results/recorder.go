package results

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// Recorder streams a run to its recording file. Its memory does not grow with
// the number of requests, and it is safe for concurrent use.
type Recorder struct {
	plan   Plan
	redact func(string) string

	// Requests, sightings and the file have a lock each, so that a slow disk holds up no request.
	tallyMu sync.Mutex
	tally   *tally

	watchMu sync.Mutex
	watched watchList

	pendingMu sync.Mutex
	pending   []record
	// extraReads points into pending.
	extraReads map[extraReadsID]*ExtraReads

	workers *workerSet

	flushMu sync.Mutex
	spare   *tally
	flushed time.Duration
	failed  failedList
	lines   bytes.Buffer
	sum     checksum
	out     io.Writer
	err     error
}

// NewRecorder begins a recording. redact takes the secrets out of text that came from outside.
func NewRecorder(out io.Writer, plan Plan, redact func(string) string) *Recorder {
	plan.Format = Format
	r := &Recorder{plan: plan, redact: redact, out: out, tally: newTally(plan), spare: newTally(plan), extraReads: map[extraReadsID]*ExtraReads{}}
	r.workers = newWorkerSet(&r.plan)
	r.startTrace()
	r.add(record{Plan: &plan})
	return r
}

func (r *Recorder) add(next record) {
	r.pendingMu.Lock()
	defer r.pendingMu.Unlock()
	r.pending = append(r.pending, next)
}

// Request records what became of one of a workload's requests.
func (r *Recorder) Request(o *Outcome) {
	r.tallyMu.Lock()
	r.tally.add(o)
	r.tallyMu.Unlock()
}

// Requests is Request for several that ended together.
func (r *Recorder) Requests(outcomes []*Outcome) {
	r.tallyMu.Lock()
	defer r.tallyMu.Unlock()
	for _, o := range outcomes {
		r.tally.add(o)
	}
}

// Sample records a reading of a signal.
func (r *Recorder) Sample(s Sample) {
	s.Problem = r.redact(s.Problem)
	r.add(record{Sample: &s})
}

// Step records the latest state of a chaos step.
func (r *Recorder) Step(s Step) {
	s.Asked, s.Measured = r.redact(s.Asked), r.redact(s.Measured)
	s.Problem, s.ByHand = r.redact(s.Problem), r.redact(s.ByHand)
	r.add(record{Step: &s})
}

// Write records the latest state of a write.
func (r *Recorder) Write(w Write) {
	w.Value.Text = r.redact(w.Value.Text)
	if w.Original != nil {
		w.Original = &Value{Text: r.redact(w.Original.Text), Absent: w.Original.Absent}
	}
	if w.Stored != nil {
		w.Stored = new(r.redactReadout(*w.Stored))
	}
	if w.ReadBack != nil {
		w.ReadBack = new(r.redactReadout(*w.ReadBack))
	}
	r.add(record{Write: &w})
}

// Usage records the generator's use of the machine.
func (r *Recorder) Usage(u Usage) { r.add(record{Usage: &u}) }

// Warn records something that the user should know beside the verdict.
func (r *Recorder) Warn(text string) {
	text = r.redact(text)
	if r.plan.Workers == 0 || !r.workers.alreadyWarned(text) {
		r.add(record{Warning: text})
	}
}

// Recent sums up the requests that ended since the previous flush.
//
// On many workers ByWorkload and P99 are of the next second that all have sent in, up to two
// seconds back, and Span is as long as the time that they cover. No request is in them twice.
type Recent struct {
	Span Span
	// Waiting is set, and those figures are empty, if that second is not complete yet.
	Waiting bool
	// ByWorkload is indexed like Plan.Workloads.
	ByWorkload []RecentWorkload
	P99        time.Duration
	// Cells are the parts that were written out.
	Cells []Cell
	// FailedRequests are those of a kind that no worker had recorded before.
	FailedRequests []FailedRequest
}

// RecentWorkload is one workload's part of Recent.
type RecentWorkload struct {
	Counts
	Service Histogram
}

// Flush writes out all that was recorded so far. The error is the first that the file ever gave.
func (r *Recorder) Flush(now time.Duration) (Recent, error) {
	r.flushMu.Lock()
	defer r.flushMu.Unlock()
	r.tallyMu.Lock()
	r.tally, r.spare = r.spare, r.tally
	r.tallyMu.Unlock()
	requests, recent := r.spare.drain(Span{r.flushed, now}, r.redact)
	r.flushed = now

	if r.plan.Workers > 0 {
		requests = append(append(requests, r.workers.drain(now, &recent)...), record{Flushed: &now})
	}
	records := r.drainHistory(&recent)
	r.write(r.keepFirstFailures(append(records, requests...), &recent))
	return recent, r.err
}

// Finish flushes and ends the recording.
func (r *Recorder) Finish(now time.Duration, end End) error {
	if _, err := r.Flush(now); err != nil {
		return err
	}
	end.Stopped = r.redact(end.Stopped)
	for i := range end.Unrestored {
		left := &end.Unrestored[i]
		left.Problem, left.Original.Text = r.redact(left.Problem), r.redact(left.Original.Text)
	}
	for i := range end.NotUndone {
		left := &end.NotUndone[i]
		left.Problem, left.ByHand = r.redact(left.Problem), r.redact(left.ByHand)
	}
	r.flushMu.Lock()
	defer r.flushMu.Unlock()
	r.write(append(r.workers.close(&end), record{End: &end}))
	return r.err
}

func (r *Recorder) write(records []record) {
	r.lines.Reset()
	encoder := json.NewEncoder(&r.lines)
	for _, next := range records {
		if r.err == nil {
			start := r.lines.Len()
			r.err = encoder.Encode(next)
			if r.err == nil {
				r.sum.addWritten(&r.lines, start, next.End != nil)
			}
		}
	}
	if r.err == nil {
		_, r.err = r.out.Write(r.lines.Bytes())
	}
}

// tally counts the requests that end between two flushes.
type tally struct {
	tick          time.Duration
	workloads     []workloadTally
	free          []*openCell
	reads, misses keyCounter
	failures      keyCounter
	leaks         leakList
	trace         traceBuffer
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
		t.trace.add(o)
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

// drain empties the tally into records.
func (t *tally) drain(span Span, redact func(string) string) ([]record, Recent) {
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
	hot := HotKeys{span, t.reads.drain(redact), t.misses.drain(redact), t.failures.drain(redact)}
	if len(hot.Reads)+len(hot.Misses) > 0 {
		records = append(records, record{HotKeys: &hot})
	}
	return append(t.trace.drain(records), t.leaks.drain(redact)...), recent
}

func (c *openCell) pack(workload int) Cell {
	cell := Cell{c.at, workload, c.counts, c.latency.Histogram(), c.service.Histogram(), c.lag.Histogram()}
	c.counts = Counts{}
	c.latency.Reset()
	c.service.Reset()
	c.lag.Reset()
	return cell
}

const (
	keySlots    = 1024
	hotKeysKept = 10
)

// keyCounter finds frequent keys in constant time and memory. Keys that hash to
// one slot hold a majority vote for it, and a key is counted only while it holds
// the slot: a count is never too high, and nearly exact for a key that is hot.
type keyCounter struct {
	slots [keySlots]struct {
		key          []byte
		votes, count int64
	}
}

func (c *keyCounter) add(key []byte) {
	// FNV-1a, since a simulation needs the same hash in every process.
	hash := uint32(2166136261)
	for _, b := range key {
		hash = (hash ^ uint32(b)) * 16777619
	}
	slot := &c.slots[(hash^hash>>16)%keySlots]
	switch {
	case bytes.Equal(slot.key, key):
		slot.votes++
		slot.count++
	case slot.votes > 0:
		slot.votes--
	default:
		slot.key, slot.votes, slot.count = append(slot.key[:0], key...), 1, 1
	}
}

// drain returns the most frequent keys and starts afresh. They are redacted, since an id can be a persona's private text.
func (c *keyCounter) drain(redact func(string) string) []KeyCount {
	var top []KeyCount
	// floor is a count that enough keys have reached. Below it, a key is not worth a string.
	floor := int64(1)
	for i := range c.slots {
		slot := &c.slots[i]
		if slot.count >= floor {
			top = append(top, KeyCount{string(slot.key), slot.count})
		}
		if len(top) == 4*hotKeysKept {
			top = hottest(top, hotKeysKept)
			floor = top[hotKeysKept-1].Count
		}
		slot.votes, slot.count = 0, 0
	}
	top = hottest(top, hotKeysKept)
	for i := range top {
		top[i].Key = redact(top[i].Key)
	}
	return top
}

func hottest(top []KeyCount, n int) []KeyCount {
	slices.SortFunc(top, func(a, b KeyCount) int { return cmp.Or(cmp.Compare(b.Count, a.Count), strings.Compare(a.Key, b.Key)) })
	return top[:min(len(top), n)]
}
