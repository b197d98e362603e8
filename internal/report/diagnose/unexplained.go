package diagnose

import (
	"sync"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// Unexplained is what can be said of a broken bound that got no cause.
type Unexplained struct {
	Seen     []Finding
	RuledOut []Rival
	// Settle has the profile keys that would tell the remaining causes apart, the most telling first.
	Settle []Setting
}

// Rival is a cause, and the finding that speaks against it.
type Rival struct {
	Kind    Kind
	Because Finding
}

// Setting is a profile key, and what it would show.
type Setting struct {
	Key   string
	Shows Finding
}

// Narrow says how far the recording narrows down the cause of each bound for which Explain gave none.
// An entry is nil if the bound was not broken, or there is nothing to add to the verdict.
func Narrow(rec *results.Recording, judgement assertions.Judgement, causes []*Cause) []*Unexplained {
	all, run := make([]*Unexplained, len(causes)), sync.OnceValue(func() *timeline { return newTimeline(rec) })
	for i, result := range judgement.Results {
		if causes[i] == nil && result.Verdict == assertions.Fail && result.When != nil {
			all[i] = narrow(run(), result)
		}
	}
	return all
}

func narrow(run *timeline, result assertions.Result) *Unexplained {
	u := &Unexplained{}
	switch m := metric.Named(result.Assertion.Metric); {
	case m == metric.Leaks && len(result.Leaks) > 0:
		u.Seen = evidence(Finding{Claim: LeaksAlsoMissed})
		u.settle("target.reads."+result.Leaks[0].Route+".in_front_of", WouldShowLayer)
	case m == metric.StaleWindow && len(result.Windows) > 0 && result.Assertion.Max != nil:
		u.narrowStaleness(newStaleCase(run, result.Windows[0], maxDuration(result)))
	default:
		if b := newBreach(run, result); b != nil {
			u.narrowLoad(b)
		}
	}
	if len(u.Seen) == 0 {
		return nil
	}
	return u
}

func (u *Unexplained) settle(key string, shows Claim) {
	const maxSettings = 3
	if len(u.Settle) < maxSettings {
		u.Settle = append(u.Settle, Setting{key, Finding{Claim: shows}})
	}
}

func (u *Unexplained) ruleOut(because Finding, kinds ...Kind) {
	for _, kind := range kinds {
		u.RuledOut = append(u.RuledOut, Rival{kind, because})
	}
}

func (u *Unexplained) narrowLoad(b *breach) {
	switch {
	case b.generatorFellBehind():
		u.Seen = evidence(Finding{Claim: GeneratorWasBehind})
		u.settle("workloads[].rate", WouldSpareGenerator)
		return
	case b.originFailed():
		return // the step says it all
	case b.mostlyRejected():
		u.Seen = evidence(b.change(RejectedRate, b.count(b.selects, rejected)))
		u.ruleOut(Finding{Claim: RejectedAreNoMisses}, Herd, ManyKeys, ColdCache)
		u.settle("target.headers", WouldKeepLogin)
		return
	}
	reads, misses := b.count(anyRead, due), b.misses(anyRead)
	marked := b.marksHits()
	load, name := b.database()
	var missed Finding
	if marked {
		missed = b.missChange()
	}
	u.Seen = evidence(b.change(ReadRate, reads), missed, b.signalChange(name, load))
	if b.compared() && b.steady(reads) {
		u.ruleOut(Finding{Claim: ReadsWereSteady}, RisingLoad)
	}
	switch spread, wide := b.spread(); {
	case !marked:
		for _, w := range b.Plan.Workloads {
			if anyRead(w) && b.selects(w) && len(u.Settle) == 0 {
				u.settle("target.reads."+w.Route+".hit", WouldShowMisses)
			}
		}
	case b.compared() && b.steady(misses) && !b.neverHealthy():
		u.ruleOut(Finding{Claim: MissesWereSteady}, Herd, ManyKeys, ColdCache)
	case wide:
		spread.Claim = NoKeyStandsOut
		u.ruleOut(spread, Herd)
	}
	if load == nil {
		u.settle("signals.db_demand", WouldShowQueries)
	}
	if b.signal(cacheEvictions) == nil && (b.rose(misses) || b.neverHealthy()) {
		u.settle("signals."+cacheEvictions, WouldShowEvictions)
	}
	if b.signal(metric.ShardShare.Name) == nil && b.metric == metric.Latency {
		u.settle("signals.shard_share", WouldShowShards)
	}
	if b.signal(cacheErrors) == nil {
		u.settle("signals."+cacheErrors, WouldShowCacheErrors)
	}
	if len(u.Settle) == 0 {
		u.settle("workloads", WouldSeparate)
	}
}

func (u *Unexplained) narrowStaleness(c *staleCase) {
	route := "target.reads." + c.Route
	if wrong, isWrong := c.wrongValue(); isWrong {
		u.Seen = evidence(Finding{Claim: NobodyWroteIt, Key: wrong.Key, At: wrong.FirstEnd, Old: wrong.Value, New: wrong.Written})
		u.ruleOut(Finding{Claim: NeverItsValue}, NeverInvalidated, RefillRace)
		u.settle(route+".id", WouldShowKey)
		return
	}
	if c.sourceLacksWrite() {
		u.Seen = evidence(Finding{Claim: SourceHadOld, Key: c.Key})
		u.ruleOut(Finding{Claim: NoCacheToBlame}, NeverInvalidated, RefillRace)
		u.settle("assertions", WouldCountLostWrites)
		return
	}
	var source, ending Finding
	switch {
	case c.onlyHits():
		source = c.onlyHitsEvidence()
		u.ruleOut(Finding{Claim: NoMissWasStale}, RefillRace, ReplicaLag)
	case c.missedOld():
		source = Finding{Claim: MissesWereStale, At: max(c.old.LastMissSent, c.Written)}
	default:
		source = Finding{Claim: RepliesUnmarked, Route: c.Route}
		u.settle(route+".hit", WouldShowRefill)
	}
	if !c.AtLeast && !c.rewritten() {
		ending = Finding{Claim: WentByItself, At: c.healedBy()}
	}
	u.Seen = evidence(source, c.comebackEvidence(), ending)
	for _, round := range c.rounds {
		if r := compare(round, func(v results.Value) bool { return v != c.Stale }); round.Sent >= c.Known+c.bound && r.split == allStale && r.stale > 1 {
			u.ruleOut(Finding{Claim: EveryCopyWasStale, Count: int64(r.stale), At: round.Sent}, StaleServer, StaleVariant)
			break
		}
	}
	if c.AtLeast && c.Age < longWatch*c.bound {
		u.settle("duration", WouldShowEnd)
	}
	if c.Plan.CacheTTL == 0 && !c.missedOld() {
		u.settle("cache.ttl", WouldShowTTL)
	}
	if len(c.probes) == 0 || c.probes[0].Cache == (results.Layer{}) {
		u.settle("cache.key", WouldShowEntry)
	}
	if !c.onlyHits() && (len(c.probes) == 0 || c.probes[0].Replica.Holds == "") {
		u.settle("database.value", WouldShowReplica)
	}
	if len(u.Settle) == 0 {
		u.settle(route+".in_front_of", WouldShowLayer)
	}
}
