package results

import (
	"bytes"
	"encoding/json"
	"io"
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

	crew *crew

	flushMu sync.Mutex
	spare   *tally
	flushed time.Duration
	lines   bytes.Buffer
	sum     checksum
	out     io.Writer
	err     error
}

// NewRecorder begins a recording. redact takes the secrets out of text that came from outside.
func NewRecorder(out io.Writer, plan Plan, redact func(string) string) *Recorder {
	plan.Format = Format
	r := &Recorder{plan: plan, redact: redact, out: out, tally: newTally(plan), spare: newTally(plan)}
	r.crew = newCrew(&r.plan)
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
	if r.plan.Workers == 0 || !r.crew.repeats(text) {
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
	requests, recent := r.spare.drain(Span{r.flushed, now})
	r.redactHotKeys(requests)
	requests = append(requests, r.spare.leaks.drain(r.redact)...)
	r.flushed = now

	// Sightings are taken first so that the file never has one without the write that caused it.
	if r.plan.Workers > 0 {
		requests = append(append(requests, r.crew.drain(now, &recent)...), record{Flushed: &now})
	}
	r.watchMu.Lock()
	sightings := r.watched.drain()
	r.watchMu.Unlock()
	r.pendingMu.Lock()
	records := r.pending
	r.pending = nil
	r.pendingMu.Unlock()

	for i := range sightings {
		sightings[i].Value.Text = r.redact(sightings[i].Value.Text)
		if r.plan.Workers > 0 {
			sightings[i].LeaderLastSent = max(sightings[i].LastSent, 0)
		} else {
			sightings[i].FirstSent = 0
		}
		records = append(records, record{Sighting: &sightings[i]})
	}
	r.write(append(records, requests...))
	return recent, r.err
}

// redactHotKeys is for an id that is also a persona's private text.
func (r *Recorder) redactHotKeys(records []record) {
	for _, next := range records {
		if hot := next.HotKeys; hot != nil {
			for _, keys := range [][]KeyCount{hot.Reads, hot.Misses, hot.Failures} {
				for i := range keys {
					keys[i].Key = r.redact(keys[i].Key)
				}
			}
		}
	}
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
	r.write(append(r.crew.close(&end), record{End: &end}))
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
				r.sum.note(&r.lines, start, next.End != nil)
			}
		}
	}
	if r.err == nil {
		_, r.err = r.out.Write(r.lines.Bytes())
	}
}
