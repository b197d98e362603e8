package results

import (
	"math"
	"time"
)

// Timing sums up how long some reads took. Where no reply says whether it was a hit, that tells a fill from a hit.
type Timing struct {
	Count       int64         `json:"count"`
	Total       time.Duration `json:"total"`
	Slowest     time.Duration `json:"slowest"`
	SlowestSent time.Duration `json:"slowest_sent"`
}

// Timings divide the reads of a value by the write that outdated it. A follower hears of no write, so all its reads are Before.
type Timings struct {
	Before Timing `json:"before,omitzero"`
	// Around are those that ended after the write was sent, and were sent by refillWindow after its end.
	Around Timing `json:"around,omitzero"`
	Later  Timing `json:"later,omitzero"`
}

// refillWindow is how soon after a write a busy key has been invalidated and filled again.
const refillWindow = 300 * time.Millisecond

func (t *Timing) add(other Timing) {
	t.Count, t.Total = t.Count+other.Count, t.Total+other.Total
	if other.Slowest > t.Slowest || other.Slowest == t.Slowest && other.SlowestSent > t.SlowestSent {
		t.Slowest, t.SlowestSent = other.Slowest, other.SlowestSent
	}
}

func (t *Timings) add(other Timings) {
	t.Before.add(other.Before)
	t.Around.add(other.Around)
	t.Later.add(other.Later)
}

func (t Timing) plausible() bool {
	return validCounts(t.Count) && t.Total >= 0 && inRun(t.Slowest) && inRun(t.SlowestSent)
}

func (t Timings) plausible() bool {
	return t.Before.plausible() && t.Around.plausible() && t.Later.plausible()
}

// outdating is the first write that was sent after a value had been read. The zero value is none.
type outdating struct {
	known  bool
	number int
	// until is the end of Timings.Around.
	until time.Duration
}

// note takes in a write when it is sent, and again when it ends.
func (o *outdating) note(w Write) {
	switch {
	case !o.known && w.Ended == 0:
		*o = outdating{true, w.Number, math.MaxInt64}
	case o.known && o.number == w.Number && w.Outcome == Refused:
		*o = outdating{}
	case o.known && o.number == w.Number:
		o.until = w.Ended + refillWindow
	}
}

// time files one read. One that says whether it was a hit needs no timing.
func (o *outdating) time(read Observation) Timings {
	took := max(read.Ended-read.Sent, 0)
	one := Timing{1, took, took, read.Sent}
	switch {
	case read.Hit || read.Miss:
		return Timings{}
	case !o.known:
		return Timings{Before: one}
	case read.Sent <= o.until:
		return Timings{Around: one}
	}
	return Timings{Later: one}
}

// latestWrite is what a watch knows of its key's last write. It dates a value that is read again after a flush has forgotten it.
type latestWrite struct {
	value Value
	outdating
}

func (l *latestWrite) note(w Write) {
	if w.Ended == 0 {
		*l = latestWrite{value: w.Value}
	}
	l.outdating.note(w)
}

// outdates returns the write, unless the value is its own.
func (l *latestWrite) outdates(v Value) outdating {
	if v == l.value {
		return outdating{}
	}
	return l.outdating
}
