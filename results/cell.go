package results

import "time"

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

	// Timeouts, Failed (transport errors) and Unexpected (statuses) are disjoint parts of Sent.
	Timeouts   int64 `json:"timeouts,omitempty"`
	Failed     int64 `json:"failed,omitempty"`
	Unexpected int64 `json:"unexpected,omitempty"`
	// Causes breaks down Failed, Unexpected and Lost, as in "status 503" or "connection refused".
	Causes map[string]int64 `json:"causes,omitempty"`

	// Hits and Degraded are disjoint parts of the replies with an expected status.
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

// Errors counts the sent requests that got no expected reply.
func (c Counts) Errors() int64 { return c.Timeouts + c.Failed + c.Unexpected }

// Add adds other to c.
func (c *Counts) Add(other Counts) {
	c.Due += other.Due
	c.Sent += other.Sent
	c.Dropped += other.Dropped
	c.Lost += other.Lost
	c.Late += other.Late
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
