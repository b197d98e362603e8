package explore

import (
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
)

// Report is what an exploration has learnt so far.
type Report struct {
	// Verdict is Fail with findings, Pass if all that the profile allows was tried and held, and otherwise Inconclusive.
	Verdict  assertions.Verdict
	Measured Measured
	// Findings are in order of severity.
	Findings []Finding
	Tried    []Tried
	NotTried []NotTried
	// Trials has every trial, in the order in which they were made.
	Trials        []TrialRow
	Spent, Budget time.Duration
}

// Severity ranks a finding by what it does to visitors. The most severe is the least.
type Severity int

// The severities.
const (
	// WrongData is another's page, a lost write, or a key called absent.
	WrongData Severity = iota
	// Outage is errors, or a run that an abort rule stopped.
	Outage
	StaleData
	// Degraded is latency, misses, or load on what is behind the cache.
	Degraded
)

func (s Severity) String() string {
	return [...]string{"wrong data", "outage", "stale data", "degraded"}[s]
}

// Finding is a schedule that breaks a bound.
type Finding struct {
	// ID counts from 1 in the order of discovery. It stays the same while the finding is shrunk and others are added.
	ID       int
	Severity Severity
	// Metric is that of the broken bound, or "abort". Cause is empty if the recording shows none.
	Metric string
	Cause  diagnose.Kind
	// AlsoBroke has the other bounds that the same failure broke, in any trial.
	AlsoBroke []assertions.Assertion
	// Aim names what found it. AlsoBy names the other aims that led to the same failure.
	Aim    string
	AlsoBy []string
	// Schedule is the smallest that was seen to fail, with a seed that did, and Profile is made of it.
	Schedule profile.Schedule
	Profile  *profile.Profile
	// Trial is that run. Result indexes its judgement's results, or is -1 if an abort rule stopped it.
	Trial  *Trial
	Result int
	// Shrunk is set if shrinking came to its end: no step could be taken away, nor any load halved.
	Shrunk bool
	// Reproduced of Tries runs of Schedule failed in the same way. They have other seeds, and leave out the run that chose it.
	Reproduced, Tries int
}

// Tried is what came of the trials of one aim.
type Tried struct {
	Name string
	// Verdict is Pass if it held, and Fail if it led to the Findings, which are given by ID.
	Verdict  assertions.Verdict
	Findings []int
	Trials   int
	// Reason says why it is inconclusive. With Pass, it counts the drawn schedules that were, and that Trials leaves out.
	Reason string
}

// NotTried is a failure about which the exploration says nothing.
type NotTried struct {
	Name, Reason string
	// Key is the profile key or the flag that would allow it, if there is one.
	Key string
}

// Phase is a part of an exploration.
type Phase string

// The phases, in their order.
const (
	Measuring   Phase = "measure"
	Baseline    Phase = "baseline"
	Aiming      Phase = "aim"
	Searching   Phase = "search"
	Shrinking   Phase = "shrink"
	Reproducing Phase = "reproduce"
)

// TrialRow is what is kept of every trial.
type TrialRow struct {
	// Number counts from 1.
	Number int
	Phase  Phase
	// Aim names what was tried. While a finding is shrunk or reproduced, it names what found it.
	Aim string
	// Verdict is empty if the trial was refused. Reason says why it was, or why it is inconclusive.
	Verdict assertions.Verdict
	Reason  string
	Folder  string
	Took    time.Duration
}

// Progress announces a trial.
type Progress struct {
	// Number counts from 1.
	Number int
	Phase  Phase
	Aim    string
	// Duration is that of the trial's load.
	Duration      time.Duration
	Spent, Budget time.Duration
	Findings      int
}
