package results

import (
	"time"
)

// Sample is one reading of a signal.
type Sample struct {
	Signal string `json:"signal"`
	// At is the middle of the time that the reading took.
	At   time.Duration `json:"at"`
	Took time.Duration `json:"took,omitempty"`
	// Value is a gauge's reading or a counter's total, with resets already added in.
	Value float64 `json:"value"`
	// Of is the total of a ratio's second counter.
	Of float64 `json:"of,omitempty"`
	// Parts is set for a share, such as shard_share: it has each node's total, and Of is their sum.
	// Value then adds up the greatest increase in each sample, which errs high when nodes take turns.
	Parts map[string]float64 `json:"parts,omitempty"`
	// Problem says why there was no reading. Value means nothing then.
	Problem string `json:"problem,omitempty"`
}

// SignalKind says how a signal's samples become a figure.
type SignalKind string

// The kinds of signal.
const (
	// Counter samples only grow; the figure is their increase per second.
	Counter SignalKind = "counter"
	// Gauge samples are the figure itself.
	Gauge SignalKind = "gauge"
	// Ratio samples hold two counters; the figure is one increase over the other.
	Ratio SignalKind = "ratio"
)

// Signal is a number that is sampled from outside during the run.
type Signal struct {
	Name string     `json:"name"`
	Kind SignalKind `json:"kind"`
	// Source says where it comes from, without secrets.
	Source string `json:"source"`
	// Resolution is how often the source itself changes, or 0 if it is always current.
	Resolution time.Duration `json:"resolution,omitempty"`
	// MayStandStill is set if the profile says that the counter is the right one, however little it moves.
	MayStandStill bool `json:"may_stand_still,omitempty"`
	// CountsHits is set if the profile says that a hit, too, sends queries.
	CountsHits bool `json:"counts_hits,omitempty"`
	// Primary is set if the counter is known to take in the queries on the database's primary, and WithoutWrites if only its reads.
	Primary       bool `json:"primary,omitempty"`
	WithoutWrites bool `json:"without_writes,omitempty"`
	// Uncounted says which servers the counter leaves out, and what to do about it. It is empty if none is known.
	Uncounted string `json:"uncounted,omitempty"`
}
