package results

import (
	"slices"
	"time"
)

// Purpose says why a Round was read.
type Purpose string

// The purposes of a round, in the order in which one write meets them.
const (
	// BeforeWrite puts a copy wherever one can be held. It also shows whether the key's previous write has arrived.
	BeforeWrite Purpose = "before-write"
	// BeforeFault comes before a fault that removes entries, while a write's bound has not run out.
	BeforeFault Purpose = "before-fault"
	// AtBound comes when a write's stale bound has just run out.
	AtBound Purpose = "at-bound"
	// WhileStale follows, ever more rarely, a round that was stale past the bound, to see when that ends. Only some keys get it.
	WhileStale Purpose = "while-stale"
	// BeforeRestore comes after the load.
	BeforeRestore Purpose = "before-restore"
)

// Round is the extra reads of one written key on one route at one moment: in each variant, on one or many connections.
// The leader sends them as a reader. They are in the Sightings, and in no Cell.
type Round struct {
	Key     string  `json:"key"`
	Route   string  `json:"route"`
	Purpose Purpose `json:"purpose"`
	// Sent is when its first read was sent, and LastSent its last.
	Sent     time.Duration `json:"sent"`
	LastSent time.Duration `json:"last_sent"`
	// Reads counts them, failed ones too. It is 0 if a read of the workload's did as well.
	Reads int `json:"reads,omitempty"`
	// Failed is set if some variant returned no value.
	Failed bool `json:"failed,omitempty"`
	// Answers are in order of their first replies. After some thousand rounds, only those that lack the latest write keep them.
	Answers []Answer `json:"answers,omitempty"`
}

// Answer sums up the reads of a Round that were in one variant, and returned the same.
type Answer struct {
	// Variant is as in "Accept-Encoding: gzip". It is empty if the route has only one.
	Variant string `json:"variant,omitempty"`
	Value   Value  `json:"value"`
	// Hit or Miss is set if the replies said so.
	Hit  bool `json:"hit,omitempty"`
	Miss bool `json:"miss,omitempty"`
	// Connections has a bit for each numbered connection that gave this answer. All rounds share the numbering.
	Connections uint64 `json:"connections"`
	Count       int    `json:"count"`
	// Fastest and Slowest are how long the reads took.
	Fastest time.Duration `json:"fastest"`
	Slowest time.Duration `json:"slowest"`
}

// ExtraReads counts the reads of all rounds that were sent on one route within one tick, so that
// what they cost the system can be told from what the workload did.
type ExtraReads struct {
	// At is the start of the tick. It can lie before the load, or after it.
	At    time.Duration `json:"at"`
	Route string        `json:"route"`
	Sent  int64         `json:"sent"`
	// Hits and Misses count the replies that said which they were.
	Hits   int64 `json:"hits,omitempty"`
	Misses int64 `json:"misses,omitempty"`
}

type extraReadsID struct {
	at    time.Duration
	route string
}

func (e *ExtraReads) merge(part ExtraReads) {
	e.Sent, e.Hits, e.Misses = e.Sent+part.Sent, e.Hits+part.Hits, e.Misses+part.Misses
}

func (e *ExtraReads) plausible() bool { return inRun(e.At) && validCounts(e.Sent, e.Hits, e.Misses) }

func (r *Round) plausible() bool {
	return inRun(r.Sent, r.LastSent) && validCounts(int64(r.Reads)) &&
		!slices.ContainsFunc(r.Answers, func(a Answer) bool { return !inRun(a.Fastest, a.Slowest) || !validCounts(int64(a.Count)) })
}

// Round records a round that has ended.
func (r *Recorder) Round(round Round) {
	round.Answers = slices.Clone(round.Answers)
	for i := range round.Answers {
		answer := &round.Answers[i]
		answer.Variant, answer.Value.Text = r.redact(answer.Variant), r.redact(answer.Value.Text)
	}
	r.add(record{Round: &round})
}

// ExtraRead counts one read of a round. Of the observation it takes only Sent, Hit and Miss.
func (r *Recorder) ExtraRead(route string, o Observation) {
	at := o.Sent.Truncate(r.plan.Tick)
	if at > o.Sent {
		at -= r.plan.Tick
	}
	read := ExtraReads{At: at, Route: route, Sent: 1, Hits: oneIf(o.Hit), Misses: oneIf(o.Miss)}
	r.pendingMu.Lock()
	defer r.pendingMu.Unlock()
	id := extraReadsID{at, route}
	if r.extraReads[id] != nil {
		r.extraReads[id].merge(read)
		return
	}
	r.extraReads[id] = &read
	r.pending = append(r.pending, record{ExtraReads: &read})
}

// BurstGap is the least time between two writes of a key in which a round is expected. Closer writes are tested as one, by the last of them.
const BurstGap = 50 * time.Millisecond

// Grace is how long after a stale bound has run out a round still counts as in time.
func Grace(bound time.Duration) time.Duration { return max(bound/4, 400*time.Millisecond) }
