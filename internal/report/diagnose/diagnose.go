// Package diagnose names the likely cause of a broken bound, from the recording alone.
//
// It sets the seconds in which the bound was broken against the run's healthy
// ones, and names a cause only if that accounts for most of the difference. A wrong
// cause costs more than none, so thin or mixed evidence gives none. It is pure.
//
// A cause is data. Package report has the words for it, in causes.go.
package diagnose

import (
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/metric"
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
	ChangedSetting    Kind = "changed-setting"
	LostReplica       Kind = "lost-replica"
	SplitKey          Kind = "split-key"
	WrongPersona      Kind = "wrong-persona"
	LostWrite         Kind = "lost-write"
	OwnWrite          Kind = "own-write"
	NeverInvalidated  Kind = "never-invalidated"
	RefillRace        Kind = "refill-race"
	ReplicaLag        Kind = "replica-lag"
	TTL               Kind = "ttl"
	StaleEdge         Kind = "stale-edge"
	CrossedWrites     Kind = "crossed-writes"
	InvalidatorLag    Kind = "invalidator-lag"
	Failover          Kind = "failover"
	SaturatedShard    Kind = "saturated-shard"
	SaturatedLink     Kind = "saturated-link"
	OutOfWorkers      Kind = "out-of-workers"
	RisingLoad        Kind = "rising-load"
	MissingKeys       Kind = "missing-keys"
	StaleServer       Kind = "stale-server"
	StaleVariant      Kind = "stale-variant"
	NoInvalidation    Kind = "no-invalidation"
	LostInFault       Kind = "lost-in-fault"
	StaleRefill       Kind = "stale-refill"
	WrongKey          Kind = "wrong-key"
	WrongValue        Kind = "wrong-value"
	OriginDown        Kind = "origin-down"
)

// Cause is why a bound was probably broken.
type Cause struct {
	Kind Kind
	// Summary says what happened. Bounds that one event broke have equal summaries.
	Summary Finding
	// Sustained is set if that began an overload, which then kept itself going.
	Sustained bool
	// Trigger is what began a SustainedOverload.
	Trigger Finding
	// SetOff is the chaos step, write, workload or expiry that brought it on, if the recording shows one.
	SetOff Finding
	// Evidence is up to three findings that bear the summary out.
	Evidence []Finding
	// Defences name the usual remedies, the most direct first, less those that are known to be on.
	Defences []string

	// acted is when the cause itself was at work. What comes later is its aftermath.
	acted results.Span
}

// missRules explain reads that the cache did not answer, or not in time. Where two fit, the earlier
// is the root cause: a dead shard also makes a herd, and a scan also makes evictions.
var missRules = []func(*breach) *Cause{absentIDs, slowCache, outOfLinkOrWorkers, saturatedShard, outOfProcessor, deadShard, scan, smallCache, herd, timedHerd, coldCache, changedSetting, lostReplica, serversQueued, risingLoad, manyKeys}

// Explain returns a cause for each of the judgement's results, in their order. It is
// nil where the bound was not broken, or the recording does not show why.
func Explain(rec *results.Recording, judgement assertions.Judgement) []*Cause {
	causes := make([]*Cause, len(judgement.Results))
	breaches := make([]*breach, len(causes))
	var run *timeline
	for i, result := range judgement.Results {
		if result.Verdict != assertions.Fail || result.When == nil {
			continue
		}
		if run == nil {
			run = newTimeline(rec)
		}
		causes[i], breaches[i] = explain(run, result)
		if causes[i] != nil {
			causes[i].Defences, causes[i].SetOff = run.stillOff(causes[i].Defences), run.setOff(causes[i])
		}
	}
	shareCauses(breaches, causes)
	shareSymptoms(run, judgement.Results, breaches, causes)
	return causes
}

// explain also returns the breach, if the bound is about load and the target is to blame.
func explain(run *timeline, result assertions.Result) (*Cause, *breach) {
	switch metric.Named(result.Assertion.Metric) {
	case metric.Leaks:
		return leaked(run, result), nil
	case metric.LostWrites:
		return lostWrite(run, result), nil
	case metric.MissedOwnWrites:
		return ownWrite(run, result), nil
	case metric.StaleWindow:
		return staleness(run, result), nil
	}
	b := newBreach(run, result)
	switch {
	case b == nil || b.generatorFellBehind():
		return nil, nil
	case b.metric == metric.FalseAbsent:
		return firstCause(b, missingKeys, falseAbsent), b
	case b.metric == metric.ShardShare:
		return hotShard(b), b
	case b.originFailed():
		return originDown(b), nil // the errors are the fault itself, and would pass for misses
	}
	return explainLoad(b), b
}

func explainLoad(b *breach) *Cause {
	if b.metric == metric.ErrorRatio {
		if cause := wrongKey(b.timeline, mainShare*b.symptom.sum(seconds{0, b.length})); cause != nil {
			return cause
		}
	}
	if cause := firstCause(b, missingKeys, falseAbsent); cause != nil || b.mostlyRejected() {
		return cause
	}
	if cause := firstCause(b, afterOverload, splitKey); cause != nil {
		return cause
	}
	if b.neverHealthy() {
		if cause := firstCause(b.withoutBaseline(), absentIDs, outOfLinkOrWorkers, scan, smallCache, herd, coldStart); cause != nil {
			return cause
		}
	}
	if !b.symptomRose() {
		return firstCause(b.withoutBaseline(), outOfLinkOrWorkers, outOfProcessor, serversQueued)
	}
	if cause := firstCause(b, missRules...); cause != nil {
		return cause
	}
	return hotShard(b)
}

// firstCause tries the rules in order. A rule returns its cause if the subject bears it out, and otherwise nil.
func firstCause[Subject any](subject Subject, rules ...func(Subject) *Cause) *Cause {
	for _, rule := range rules {
		if cause := rule(subject); cause != nil {
			return cause
		}
	}
	return nil
}

// Finding is one statement about a run. Claim says which, and the other fields are what it names; the rest stay zero.
// Rates and shares are rounded, since a cause rests on estimates. So findings that would read the same are equal.
type Finding struct {
	Claim Claim
	// Behind is the route that Route is in front of, or another key or variant. Name is a signal's or a variant's, or those of query parameters.
	Key, Route, Behind, Name string
	Old, New                 results.Value
	Fault                    Fault
	Span                     results.Span
	Written, At, Until       time.Duration
	// Length may be any amount greater if AtLeast is set.
	Length  time.Duration
	AtLeast bool
	// Usual is the time that Length is set against, and Of the number that Count is.
	Usual     time.Duration
	Count, Of int64
	// Rates are per second. Each base is the figure that the other is set against.
	Rate, BaseRate       int64
	Percent, BasePercent int
	// Compared is set if the run has healthy seconds. Only then does a rate have a base, or is a share one of the rise over it.
	Compared bool
}

func rate(perSecond float64) int64 { return int64(max(perSecond, 0) + 0.5) }
func percent(share float64) int    { return int(math.RoundToEven(100 * min(max(share, 0), 1))) }

// evidence keeps the first three findings that claim anything.
func evidence(all ...Finding) []Finding {
	all = slices.DeleteFunc(all, func(f Finding) bool { return f.Claim == NoClaim })
	return all[:min(len(all), 3)]
}

// Claim is what a Finding states.
type Claim int

// The claims. Claims is their number.
const (
	NoClaim Claim = iota

	// Rates during a breach, beside the healthy ones.
	ReadRate
	HitRate
	MissRate
	MissOrFailureRate
	OtherMissRate
	VariedMissRate
	SlowRate
	NotFoundRate
	SignalRate

	// Reads that the cache did not answer.
	AbsentIDsPass
	AbsentIDsRepeat
	AbsentShare
	AbsentShareAndKey
	ColdAfterFault
	ColdAtStart
	HitsGrew
	NodeDown
	CacheCallsFailed
	HerdOnKey
	KeyMisses
	KeyWasSlow
	KeyLoadsShard
	BusiestShard
	KeyReads
	KeysLeftTogether
	KeysExpired
	KeysWritten
	MissesSpread
	ScanMisses
	ScanEvicted
	ScanWithinReads
	ScanShare
	RoseWithScan
	FewRepeats
	CacheWasSlow
	CacheEvicts
	CacheRefuses
	RoseWithFault
	QuerySplitsCache
	VariedShare
	MissedRepeatedly
	ShardSaturated
	HitsQueued
	ShardShareRose
	ProcessorUse
	LinkSaturated
	LinkUse
	WorkersAllBusy
	WorkerUse
	ServersQueued
	HitsSlowed
	DatabaseHadRoom
	CacheHadRoom
	LoadRose
	ReadsRose
	HitsHeld

	// Errors that a cache in front passed on, or kept.
	OriginWasDown
	FailureRate
	ErrorsWereCached

	// Triggers.
	KeyWritten
	KeyWrittenWithFault
	WorkloadRan
	KeyLeft
	EntriesLeft

	// Overload.
	OverloadOutlived
	StillFailing
	StillQueueing
	FaultAlone
	SettingWasChanged
	ReplicaWasLost
	ReadsSurged

	// Wrong replies.
	CalledAbsent
	CreatedShare
	RequestShare
	KeysDoNotExist
	SteadyNotFound
	NeverFound
	CacheLeaked
	LeakedBehindCache
	LeaksUnmarked
	LeaksWereMisses
	LeaksWereHits
	FirstLeak
	KeysShareEntry
	GotOthersValue
	GotOthersReply
	ValueGarbled
	NobodyWroteIt

	// Writes that were lost or not seen.
	WritesNeverStored
	WritesCrossedInStore
	WritesLostWithCache
	StoreHoldsEarlier
	LostWriteTimes
	LostBeforeFaultEnd
	LostValueServed
	OwnWriteMissed
	OwnWriteMissedInCache
	OwnWriteMissedBehindCache
	ReadBackHits
	MissedDuringFault
	MissedWriteTimes

	// Stale reads.
	StaleFor
	CameBack
	OnlyHitsWereStale
	SameEntry
	NodeMissedInvalidation
	ServedUntilTTL
	EndedAtExpiry
	EndedAfterTTL
	EndedAfterLifetime
	OlderWriteCachedLast
	WritesOverlapped
	InvalidationsLate
	InvalidatorBacklog
	GoneBeforeExpiry
	CopyNotInvalidated
	NothingInvalidates
	NoneArrived
	SomeArrived
	PerhapsLostInFault
	InvalidationLost
	WrittenDuringFault
	OthersArrived
	WriteWasHeldUp
	VariantKept
	VariantsDiffered
	ServerNeverHeard
	RepliesDiffered
	ConnectionsDiffered
	OldCameQuickly
	SlowReadReturnedOld
	StaleReadsWereSlow
	GoneBeforeOthers
	EndedAfterFills
	EndedAfterWrites
	RefilledFromBehind
	EntryWasReplaced
	PartialInvalidation
	HealedElsewhere
	OldValueRefilled
	MissReturnedOld
	StoredAfterWrite
	SlowFill
	FilledFromReplica
	ReplicaLagged
	MissesWereStale
	ReplicaHeldOld
	ReplicaHeldBack
	EdgeKeptCopy
	BrowsersOutlastedRoute
	BrowsersOutlastedServer
	LifetimesAddUp
	FreshBehind
	FreshOnServer

	// Where no cause is named: what was seen, what speaks against a cause, and what a profile key would show.
	GeneratorWasBehind
	RejectedRate
	LeaksAlsoMissed
	SourceHadOld
	WentByItself
	RepliesUnmarked
	RejectedAreNoMisses
	ReadsWereSteady
	MissesWereSteady
	NoKeyStandsOut
	NeverItsValue
	NoCacheToBlame
	NoMissWasStale
	EveryCopyWasStale
	WouldSpareGenerator
	WouldKeepLogin
	WouldShowMisses
	WouldShowQueries
	WouldShowEvictions
	WouldShowShards
	WouldShowCacheErrors
	WouldSeparate
	WouldShowKey
	WouldCountLostWrites
	WouldShowRefill
	WouldShowEnd
	WouldShowTTL
	WouldShowEntry
	WouldShowReplica
	WouldShowLayer

	Claims
)
