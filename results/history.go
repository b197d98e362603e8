package results

import "time"

// Value is what a key holds: text, or nothing at all. Numbers are spelled in
// one way only, so values can be compared with ==.
type Value struct {
	Text   string `json:"text,omitempty"`
	Absent bool   `json:"absent,omitempty"`
}

func (v Value) String() string {
	if v.Absent {
		return "absent"
	}
	return v.Text
}

// Version orders a key's values where the target states one.
type Version struct {
	Number int64 `json:"number"`
	Known  bool  `json:"known"`
}

// WriteOutcome is how a write ended.
type WriteOutcome string

// The outcomes of a write.
const (
	// Acknowledged writes got an expected status.
	Acknowledged WriteOutcome = "acknowledged"
	// Refused writes got a 4xx or never left the generator.
	Refused WriteOutcome = "refused"
	// Uncertain writes failed in any other way, and may land at any later time.
	Uncertain WriteOutcome = "uncertain"
)

// Write is one attempt by a workload to change a key. It is recorded as
// Uncertain before it is sent, and again under the same Number when it ends.
type Write struct {
	Number int    `json:"number"`
	Key    string `json:"key"`
	// Workload is an index into Plan.Workloads, which names the write route.
	Workload int           `json:"workload"`
	Value    Value         `json:"value"`
	Version  Version       `json:"version,omitzero"`
	Due      time.Duration `json:"due"`
	Sent     time.Duration `json:"sent"`
	Ended    time.Duration `json:"ended"`
	// Lag is how late the generator itself was. Waiting for the key's previous write is not lag.
	Lag     time.Duration `json:"lag"`
	Outcome WriteOutcome  `json:"outcome"`
	// Cause says why the write was not acknowledged.
	Cause string `json:"cause,omitempty"`
	// ReadBack is the read that followed the acknowledgement, if the workload has one.
	ReadBack *Readout `json:"read_back,omitempty"`
}

// NewerThan reports whether w is known to come after old, another write of the same key. Neither of two writes need be newer.
//
// Time comes before versions, since a store that applies writes out of order numbers them out of order too.
// A write that was not acknowledged may land at any later time, so only a version makes another newer than it.
func (w *Write) NewerThan(old *Write) bool {
	if w.Follows(old) || old.Follows(w) {
		return w.Follows(old)
	}
	return w.Version.Known && old.Version.Known && w.Version.Number > old.Version.Number
}

// Follows reports whether w was sent once old was acknowledged. On a clock that stands still, the numbers settle the tie.
func (w *Write) Follows(old *Write) bool {
	return old.Outcome == Acknowledged && w.Sent >= old.Ended && (w.Sent > old.Sent || w.Sent == old.Sent && w.Number > old.Number)
}

// Sighting sums up the reads of one written key, on one read route, that
// returned one value and version. Preflight reads have negative times.
type Sighting struct {
	Key     string  `json:"key"`
	Route   string  `json:"route"`
	Value   Value   `json:"value"`
	Version Version `json:"version,omitzero"`
	// Overflow marks the stand-in for values that came in too great a variety to keep.
	Overflow bool          `json:"overflow,omitempty"`
	FirstEnd time.Duration `json:"first_end"`
	LastSent time.Duration `json:"last_sent"`
	// FirstSent is when the read that ended first was sent, and LeaderLastSent is the leader's own
	// LastSent, which no clock's error touches, or 0. Only a run on many workers has them.
	FirstSent      time.Duration `json:"first_sent,omitempty"`
	LeaderLastSent time.Duration `json:"leader_last_sent,omitempty"`
	// Replaced is the end of the first read that was sent after LastSent and
	// returned something else, or 0 if there was none. On many workers it is the first that is known to be such.
	Replaced time.Duration `json:"replaced,omitempty"`
	Count    int64         `json:"count"`
	// Resumed is the latest time at which a read of this value was sent right after one of another.
	Resumed time.Duration `json:"resumed,omitempty"`
	// Hits and Misses count the replies that said which they were.
	Hits   int64 `json:"hits,omitempty"`
	Misses int64 `json:"misses,omitempty"`
	// LastMissSent and LastMissEnd show until when the value came from behind the route's cache.
	LastMissSent time.Duration `json:"last_miss_sent,omitempty"`
	LastMissEnd  time.Duration `json:"last_miss_end,omitempty"`
}

// sightingID is what two sightings share if they can be merged.
type sightingID struct {
	key, route string
	value      Value
	version    Version
	overflow   bool
}

func (s *Sighting) id() sightingID {
	return sightingID{s.Key, s.Route, s.Value, s.Version, s.Overflow}
}

// Add takes in the reads of another sighting, whatever their value. The zero Sighting has none.
func (s *Sighting) Add(other Sighting) {
	if s.Count == 0 {
		*s = other
		return
	}
	s.merge(other)
}

func (s *Sighting) merge(other Sighting) {
	if other.FirstEnd < s.FirstEnd || other.FirstEnd == s.FirstEnd && other.FirstSent < s.FirstSent {
		s.FirstSent, s.FirstEnd = other.FirstSent, other.FirstEnd
	}
	s.LeaderLastSent = max(s.LeaderLastSent, other.LeaderLastSent)
	s.Count, s.Hits, s.Misses = s.Count+other.Count, s.Hits+other.Hits, s.Misses+other.Misses
	s.Resumed = max(s.Resumed, other.Resumed)
	s.LastMissSent, s.LastMissEnd = max(s.LastMissSent, other.LastMissSent), max(s.LastMissEnd, other.LastMissEnd)
	if other.LastSent > s.LastSent {
		s.LastSent, s.Replaced = other.LastSent, other.Replaced
	} else if other.LastSent == s.LastSent {
		s.Replaced = earliestSet(s.Replaced, other.Replaced)
	}
}
