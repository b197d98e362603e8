package results

import (
	"math/big"
	"regexp"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/digest"
)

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
	// Unsent is set if it is Refused because what had to come first failed, such as a login or the fetch of its form.
	Unsent bool `json:"unsent,omitempty"`
	// Reply is what the target answered, masked and shortened, unless that was a plain acknowledgement.
	Reply string `json:"reply,omitempty"`
	// Complained is set if the reply had an expected status, and yet spoke of an error.
	Complained bool `json:"complained,omitempty"`
	// Stored is the read of the source of truth that followed a complaint or an unexpected redirect.
	Stored *Readout `json:"stored,omitempty"`
	// Original is what the source of truth held before the run. Only a key's first write through each route has it.
	Original *Value `json:"original,omitempty"`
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

// Sighting sums up all the reads of one written key, on one read route, that returned one value
// and version: a thousand reads of "9.99" make one Sighting. Preflight reads have negative times.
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
	// Timings are of the replies that did not say whether they were hits.
	Timings Timings `json:"timings,omitzero"`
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
	s.Timings.add(other.Timings)
	s.LastMissSent, s.LastMissEnd = max(s.LastMissSent, other.LastMissSent), max(s.LastMissEnd, other.LastMissEnd)
	if other.LastSent > s.LastSent {
		s.LastSent, s.Replaced = other.LastSent, other.Replaced
	} else if other.LastSent == s.LastSent {
		s.Replaced = earliestSet(s.Replaced, other.Replaced)
	}
}

// maxValueLength is the longest that is kept as it is. A longer one is hashed.
const maxValueLength = 200

// The exponent is short so that no reply can ask for a number with a billion digits.
var decimalNumber = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?$`)

// NewValue returns text as a Value that equals every other spelling of the same number.
func NewValue(text string) Value {
	if len(text) > maxValueLength {
		// None of it is kept: a secret that was cut in two could no longer be masked.
		return Value{Text: string(digest.Append(nil, text))}
	}
	if isPlainInteger(text) {
		return Value{Text: text}
	}
	if decimalNumber.MatchString(text) {
		if number, ok := new(big.Rat).SetString(text); ok {
			places, _ := number.FloatPrec()
			return Value{Text: number.FloatString(places)}
		}
	}
	return Value{Text: strings.ToValidUTF8(text, "\uFFFD")}
}

// isPlainInteger reports whether text is a whole number that is already in its one spelling, as most values are.
func isPlainInteger(text string) bool {
	return text != "" && text[0] != '0' && !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

// Readout is one read that was sent to check on a write. It is in no Cell and no Sighting.
type Readout struct {
	Sent  time.Duration `json:"sent"`
	Ended time.Duration `json:"ended"`
	// Problem says why it showed nothing. The fields below mean nothing then.
	Problem string  `json:"problem,omitempty"`
	Value   Value   `json:"value,omitzero"`
	Version Version `json:"version,omitzero"`
	// Original is set if the key held this value before the run.
	Original bool `json:"original,omitempty"`
	Hit      bool `json:"hit,omitempty"`
}

// Audit is the read of a written key from the source of truth, after the run and before restoring. It shows lost writes.
type Audit struct {
	Key string `json:"key"`
	// Route is the read route that reaches the source of truth.
	Route string `json:"route"`
	// Stored is the last read on it.
	Stored Readout `json:"stored"`
	// Late is set if the key changed there in the last quarter of the time allowed for settling.
	Late bool `json:"late,omitempty"`
	// Elsewhere has a read on each other route that shows the key's writes, sent just
	// before Stored. It is empty if the latest write had arrived in time.
	Elsewhere []Readout `json:"elsewhere,omitempty"`
	// Reply is the answer to the key's latest acknowledged write, masked and shortened, if Stored does not show that write.
	Reply string `json:"reply,omitempty"`
}

// Audit records what became of a written key.
func (r *Recorder) Audit(a Audit) {
	elsewhere := make([]Readout, len(a.Elsewhere))
	for i, read := range a.Elsewhere {
		elsewhere[i] = r.redactReadout(read)
	}
	a.Stored, a.Elsewhere = r.redactReadout(a.Stored), elsewhere
	r.add(record{Audit: &a})
}

func (r *Recorder) redactReadout(read Readout) Readout {
	read.Problem, read.Value.Text = r.redact(read.Problem), r.redact(read.Value.Text)
	return read
}

// Look is one probe of the cache and the database: what each held of a key at one moment.
// A probe follows a stale read, except in preflight, where it has no route and a negative time.
type Look struct {
	Key   string        `json:"key"`
	Route string        `json:"route,omitempty"`
	At    time.Duration `json:"at"`
	// Stale is the value that the read returned, which the layers are said to hold as Old.
	Stale   Value `json:"stale"`
	Cache   Layer `json:"cache,omitzero"`
	Primary Layer `json:"primary,omitzero"`
	Replica Layer `json:"replica,omitzero"`
}

// Holding says which of a key's values a layer has. Its content is never recorded.
type Holding string

// What a layer can hold. It is empty if the layer was not seen.
const (
	// HoldsOld is the value of the stale read, and HoldsNew one that was written after it.
	HoldsOld Holding = "old"
	HoldsNew Holding = "new"
	// HoldsOther is an entry or row with neither, such as a tombstone.
	HoldsOther   Holding = "other"
	HoldsNothing Holding = "nothing"
)

// Layer is one layer's part of a Look.
type Layer struct {
	Holds Holding `json:"holds,omitempty"`
	// TTL is how long a cache entry had left. Lasting is set instead if it never expires.
	TTL     time.Duration `json:"ttl,omitempty"`
	Lasting bool          `json:"lasting,omitempty"`
	// Problem says why Holds is empty, for a layer that the profile names.
	Problem string `json:"problem,omitempty"`
}

// Look records a probe of the layers. The caller limits their number.
func (r *Recorder) Look(l Look) {
	l.Stale.Text = r.redact(l.Stale.Text)
	for _, layer := range []*Layer{&l.Cache, &l.Primary, &l.Replica} {
		layer.Problem = r.redact(layer.Problem)
	}
	r.add(record{Look: &l})
}

// LooksAt returns the probes that followed reads of a stale value, in order of time.
// A route in front of the database has an entry of its own, so its probes lack the cache.
func (r *Recording) LooksAt(key, route string, stale Value) []Look {
	ownEntry := r.Plan.ReadRoute(route).InFrontOf == "database"
	var looks []Look
	for _, l := range r.Looks {
		if ownEntry {
			l.Cache = Layer{}
			if l.Primary == (Layer{}) && l.Replica == (Layer{}) {
				continue
			}
		}
		if l.Key == key && l.Route == route && l.Stale == stale {
			looks = append(looks, l)
		}
	}
	return looks
}
