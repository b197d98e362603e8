// Package diagnose names the likely cause of a broken bound, from the recording alone.
//
// It sets the seconds in which the bound was broken against the run's healthy
// ones, and names a cause only if that accounts for most of the difference. A wrong
// cause costs more than none, so thin or mixed evidence gives none. It is pure.
package diagnose

import (
	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/results"
)

// Kind is a way in which a cache fails. Pipelines read these names.
type Kind string

// The kinds of cause.
const (
	Herd              Kind = "herd"
	ManyKeys          Kind = "many-keys"
	AbsentIDs         Kind = "absent-ids"
	Scan              Kind = "scan"
	HotShard          Kind = "hot-shard"
	ColdCache         Kind = "cold-cache"
	DeadShard         Kind = "dead-shard"
	SlowCache         Kind = "slow-cache"
	SmallCache        Kind = "small-cache"
	SustainedOverload Kind = "sustained-overload"
	FalseAbsent       Kind = "false-absent"
)

// Cause is why a bound was probably broken.
type Cause struct {
	Kind Kind `json:"kind"`
	// Summary is one sentence, without a capital or a full stop. Bounds that one event broke share it.
	Summary string `json:"summary"`
	// Evidence is up to three lines of figures from the recording.
	Evidence []string `json:"evidence"`
	// Defences are the usual remedies, the most direct first.
	Defences []string `json:"defences"`

	// acted is when the cause itself was at work. What comes later is its aftermath.
	acted results.Span
}

// A rule returns its cause if the scene bears it out, and otherwise nil.
type rule func(*scene) *Cause

// missRules explain reads that the cache did not answer. Where two fit, the earlier
// is the deeper: a dead shard also makes a herd, and a scan also makes evictions.
var missRules = []rule{absentIDs, slowCache, deadShard, scan, smallCache, herd, coldCache, manyKeys}

// Explain returns a cause for each of the judgement's results, in their order. It is
// nil where the bound was not broken, or the recording does not show why.
func Explain(rec *results.Recording, judgement assertions.Judgement) []*Cause {
	causes := make([]*Cause, len(judgement.Results))
	var run *timeline
	for i, result := range judgement.Results {
		if result.Verdict != assertions.Fail || result.When == nil {
			continue
		}
		if run == nil {
			run = newTimeline(rec)
		}
		causes[i] = explain(run, result)
	}
	return causes
}

func explain(run *timeline, result assertions.Result) *Cause {
	if result.Assertion.Metric == leaksMetric {
		return wrongPersona(result)
	}
	switch result.Assertion.Metric {
	case "lost_writes":
		return lostWrite(run, result)
	case "missed_own_writes":
		return ownWrite(run, result)
	}
	if result.Assertion.Metric == staleWindow {
		return staleness(run, result) // that shows in the history of writes, not in misses
	}
	s := newScene(run, result)
	if s == nil || s.generatorStruggled() {
		return nil
	}
	switch result.Assertion.Metric {
	case falseAbsentMetric:
		return falseAbsent(s)
	case shardShare:
		return hotShard(s)
	}
	if s.originFailed() {
		return nil // the errors are the fault itself, and would pass for misses
	}
	if cause := s.first(falseAbsent, afterOverload, splitKey); cause != nil {
		return cause
	}
	if s.neverHealthy() {
		if cause := s.againstNothing().first(absentIDs, scan, smallCache, herd, coldStart); cause != nil {
			return cause
		}
	}
	if !s.symptomRose() {
		return nil
	}
	if cause := s.first(missRules...); cause != nil {
		return cause
	}
	return hotShard(s)
}

func (s *scene) first(rules ...rule) *Cause {
	for _, try := range rules {
		if cause := try(s); cause != nil {
			return cause
		}
	}
	return nil
}
