package results

import (
	"fmt"
	"slices"
	"time"
)

// latestStart is how long after the barrier a worker may start without being late.
const latestStart = 250 * time.Millisecond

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
func (w Worker) Late() bool { return w.StartedLate > latestStart }

// Crew has each of the plan's workers, with a Problem for one that was never heard of.
func (r *Recording) Crew() []Worker {
	crew := make([]Worker, max(r.Plan.Workers, 0))
	for i := range crew {
		crew[i] = Worker{Index: i, Problem: "it never joined the run"}
	}
	if len(crew) > 0 {
		crew[0] = Worker{Finished: r.End != nil} // the recording itself is the leader's
	}
	for _, w := range r.Workers {
		if w.Index >= 0 && w.Index < len(crew) {
			crew[w.Index] = w
		}
	}
	return crew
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
	if w.Index < 0 || w.Index >= mostWorkers {
		return
	}
	w.Name, w.Problem = r.redact(w.Name), r.redact(w.Problem)
	r.crew.mu.Lock()
	defer r.crew.mu.Unlock()
	m := r.crew.member(w.Index)
	m.described, m.stated = true, w
}
