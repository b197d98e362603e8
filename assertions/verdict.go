package assertions

import (
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// Verdict is the outcome of an assertion or of a run.
type Verdict string

// The verdicts. Fail outranks Inconclusive, which outranks Pass.
const (
	Pass         Verdict = "pass"
	Inconclusive Verdict = "inconclusive"
	Fail         Verdict = "fail"
)

func (v Verdict) outranks(other Verdict) bool {
	return v != other && (v == Fail || other == Pass)
}

// Judgement is the verdict on a whole run.
type Judgement struct {
	Verdict Verdict
	// Results are in the order of the assertions.
	Results []Result
	// Doubts are the reasons why the run cannot pass, whatever its figures.
	Doubts []string
	// Notes are warnings, the recording's own among them. They change no verdict.
	Notes []string
}

// Result is the verdict on one assertion.
type Result struct {
	Assertion Assertion
	Verdict   Verdict
	Unit      Unit
	// Observed is the worst value in scope, or nil if there was none. It is finite.
	Observed *float64
	// AtLeast is set if the true value may be any amount greater than Observed.
	AtLeast bool
	// When is the time of the worst value.
	When *results.Span
	// Reason is one sentence, without a capital or a full stop.
	Reason string
	// OnlyFigure is set if Reason says no more than that Observed, at When, broke the bound.
	OnlyFigure bool
	// RunInDoubt is set if the bound is undecided only for one of the Judgement's Doubts, which Reason repeats.
	RunInDoubt bool
	// Evidence is at most three short lines with the counts behind Reason.
	Evidence []string
	// Scope is the time that was judged, with chaos steps as they were measured.
	Scope []results.Span
	// Windows has the worst window of each key and route that served a stale
	// read: worst first, and at most twenty. Only stale_window has any.
	Windows []StaleWindow
	// Leaks has the commonest kinds of leak in scope, at most twenty. Only leaks has any.
	Leaks []Leak
	// Missing has up to twenty of the writes that lost_writes or missed_own_writes counted.
	Missing []results.Write
}

// StaleWindow is the time for which a read route returned an outdated value of one key.
type StaleWindow struct {
	Key   string
	Route string
	// Stale was returned although Fresh had been written.
	Stale, Fresh results.Value
	// Written is when the write of Fresh was sent, and Known when it was acknowledged or first seen.
	Written, Known time.Duration
	// FirstFresh is the end of the first read that returned something newer than Stale, or 0 if none did.
	FirstFresh time.Duration
	// LastStale is when the last read that returned Stale was sent.
	LastStale time.Duration
	// Age is LastStale less Known.
	Age time.Duration
	// AtLeast is set if the key never healed, or only when a fault removed the entry.
	AtLeast bool
	// EvictedBy names that fault.
	EvictedBy string
}
