package results

import (
	"time"
)

// Cell holds the requests of one workload that were due within one tick.
// A tick in which none was due has no cell.
type Cell struct {
	// At is the start of the tick.
	At time.Duration `json:"at"`
	// Workload is an index into Plan.Workloads.
	Workload int `json:"workload"`
	Counts
	// Latency runs from when a request was due to its last byte. It holds every
	// request that ended with a reply or a transport error: Sent less Timeouts.
	Latency Histogram `json:"latency,omitzero"`
	// Service holds the same requests, from the actual send, less any time for
	// which the generator itself stood still. It is the target's share of Latency.
	Service Histogram `json:"service,omitzero"`
	// Lag runs from when a request was due to its actual send.
	Lag Histogram `json:"lag,omitzero"`
}

// Counts says what became of requests. Due is Sent + Dropped + Lost.
type Counts struct {
	Due int64 `json:"due"`
	// Sent requests were handed to the target, whatever came of it.
	Sent int64 `json:"sent,omitempty"`
	// Dropped requests found max_in_flight used up by requests that the target had not answered.
	Dropped int64 `json:"dropped,omitempty"`
	// Lost requests are the generator's failure: it was too far behind, out of
	// ports or files, or stood still until they timed out.
	Lost int64 `json:"lost,omitempty"`
	// Late requests were sent over a second after they were due.
	Late int64 `json:"late,omitempty"`

	// Resent reads got no byte on a reused connection, and were sent once more on a new one. Each counts once in Sent.
	Resent int64 `json:"resent,omitempty"`
	// Bunched are the requests that went out while the generator was catching up, or just after,
	// and those that were throttled along with the extra reads.
	Bunched Bunched `json:"bunched,omitzero"`

	// Timeouts, Failed (transport errors) and Unexpected (statuses) are disjoint parts of Sent.
	Timeouts   int64 `json:"timeouts,omitempty"`
	Failed     int64 `json:"failed,omitempty"`
	Unexpected int64 `json:"unexpected,omitempty"`
	// Causes breaks down Failed, Unexpected and Lost, as in "status 503" or "connection refused".
	Causes map[string]int64 `json:"causes,omitempty"`

	// Hits and Degraded are disjoint parts of the replies with an expected status. A reply without its value is no hit.
	Hits     int64 `json:"hits,omitempty"`
	Degraded int64 `json:"degraded,omitempty"`
	// HitField counts the replies that carried the hit field, whatever it said.
	HitField int64 `json:"hit_field,omitempty"`
	// DegradedField counts the replies that carried the degraded field, whatever it said.
	DegradedField int64 `json:"degraded_field,omitempty"`
	// NoValue counts expected, undegraded 2xx replies for existing keys that lacked the route's value.
	NoValue int64 `json:"no_value,omitempty"`

	// Found and FalseAbsent count the reads of keys known to exist that got a full answer, and "not found".
	Found       int64 `json:"found,omitempty"`
	FalseAbsent int64 `json:"false_absent,omitempty"`
	// Gone counts, in a workload of existing keys, the reads that were not of one: the run had
	// deleted it, or the page was no key's. Created counts, in one of absent keys, the reads that were.
	Gone    int64 `json:"gone,omitempty"`
	Created int64 `json:"created,omitempty"`

	// Privacy is empty unless the plan has Rules.
	Privacy Privacy `json:"privacy,omitzero"`
}

// Bunched is the part of Counts that met more load than the profile planned. It leaves out lost requests.
type Bunched struct {
	Due int64 `json:"due"`
	// Errors includes dropped requests.
	Errors   int64 `json:"errors,omitempty"`
	Hits     int64 `json:"hits,omitempty"`
	Degraded int64 `json:"degraded,omitempty"`
}

func (b *Bunched) add(other Bunched) {
	b.Due += other.Due
	b.Errors += other.Errors
	b.Hits += other.Hits
	b.Degraded += other.Degraded
}

// The causes of requests that were lost because the generator was late.
const (
	CauseBehind     = "generator too far behind"
	CauseStoodStill = "generator stood still"
)

// Errors counts the sent requests that got no expected reply.
func (c Counts) Errors() int64 { return c.Timeouts + c.Failed + c.Unexpected }

// Add adds other to c.
func (c *Counts) Add(other Counts) {
	c.Due += other.Due
	c.Sent += other.Sent
	c.Dropped += other.Dropped
	c.Lost += other.Lost
	c.Late += other.Late
	c.Resent += other.Resent
	c.Bunched.add(other.Bunched)
	c.Timeouts += other.Timeouts
	c.Failed += other.Failed
	c.Unexpected += other.Unexpected
	c.Hits += other.Hits
	c.Degraded += other.Degraded
	c.HitField += other.HitField
	c.DegradedField += other.DegradedField
	c.NoValue += other.NoValue
	c.Found += other.Found
	c.FalseAbsent += other.FalseAbsent
	c.Gone += other.Gone
	c.Created += other.Created
	c.Privacy.add(other.Privacy)
	for cause, n := range other.Causes {
		if c.Causes == nil {
			c.Causes = map[string]int64{}
		}
		c.Causes[cause] += n
	}
}

func (c *Cell) plausible() bool {
	for _, n := range c.Causes {
		if !validCounts(n) {
			return false
		}
	}
	return c.At >= 0 && inRun(c.At) && validTimes(c.Latency.Max, c.Service.Max, c.Lag.Max) &&
		validCounts(c.Due, c.Sent, c.Dropped, c.Lost, c.Late, c.Timeouts, c.Failed, c.Unexpected, c.Hits, c.Degraded,
			c.HitField, c.DegradedField, c.NoValue, c.Found, c.FalseAbsent, c.Gone, c.Created,
			c.Resent, c.Bunched.Due, c.Bunched.Errors, c.Bunched.Hits, c.Bunched.Degraded,
			c.Privacy.Searched, c.Privacy.Unreadable, c.Privacy.Leaks, c.Privacy.Chances, c.Privacy.KeysChecked)
}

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
	// Resent and Bunched are as in Counts.
	Resent, Bunched bool
	Fate            Fate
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

// add counts one request. A new counter needs a line here, in Counts.Add, in Cell.plausible and in codeCounts.
func (c *openCell) add(o *Outcome) {
	n := &c.counts
	n.Due++
	if o.Cause != "" && o.Fate != TimedOut {
		if n.Causes == nil {
			n.Causes = map[string]int64{}
		}
		n.Causes[o.Cause]++
	}
	n.Dropped += oneIf(o.Fate == Dropped)
	n.Lost += oneIf(o.Fate == Lost)
	answered := o.Fate == Answered
	hit := answered && o.Hit && !o.Degraded && !o.NoValue
	if o.Bunched && o.Fate != Lost {
		n.Bunched.add(Bunched{Due: 1, Errors: oneIf(!answered), Hits: oneIf(hit), Degraded: oneIf(answered && o.Degraded)})
	}
	if o.Fate == Dropped || o.Fate == Lost {
		return
	}
	n.Sent++
	n.Resent += oneIf(o.Resent)
	n.Found += oneIf(o.Found)
	n.FalseAbsent += oneIf(o.FalseAbsent)
	n.Gone += oneIf(o.Gone)
	n.Created += oneIf(o.Created)
	n.Late += oneIf(o.Sent-o.Due > lateAfter)
	c.lag.Record(o.Sent-o.Due, 1)
	if o.Fate == TimedOut {
		n.Timeouts++
		return
	}
	c.latency.Record(o.Ended-o.Due, 1)
	c.service.Record(o.Ended-o.Sent-o.Stalled, 1)
	n.Failed += oneIf(o.Fate == Failed)
	n.Unexpected += oneIf(o.Fate == Unexpected)
	if answered {
		n.Hits += oneIf(hit)
		n.HitField += oneIf(o.HitField)
		n.Degraded += oneIf(o.Degraded)
		n.DegradedField += oneIf(o.DegradedField)
		n.NoValue += oneIf(o.NoValue)
	}
}

func oneIf(counted bool) int64 {
	if counted {
		return 1
	}
	return 0
}
