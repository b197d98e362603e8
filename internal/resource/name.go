package resource

import (
	"cmp"
	"slices"
)

// The shares of a resource at which conclusions are drawn.
const (
	// Saturated is a part that has next to no rest.
	Saturated = 0.9
	// pinned is a real pool that is full. The server does not see a connection as busy while its answer travels.
	pinned = 0.8
	// strained is where queues begin to show, and below which a part is idle enough to be ruled out.
	strained = 0.6
)

const (
	// maxOverload is how far above the lowest failure a trial still shows what runs out first.
	maxOverload = 2.0
	// fastLink is the bytes a second, 400 Mbit/s, from which a cache server's link is a suspect.
	fastLink = 50e6
)

// Trial is one run of a search that passed or failed.
type Trial struct {
	Scale  float64
	Failed bool
	Summary
}

// Finding is the resource that ran out first, and why that is thought.
type Finding struct {
	Resource Resource `json:"resource"`
	Part     string   `json:"part,omitempty"`
	// Memory is set if the database ran out because a full cache evicted entries.
	Memory bool `json:"memory,omitempty"`
	// Evidence for Unknown is what was seen, and what would tell more.
	Evidence []Evidence `json:"evidence,omitempty"`
}

// Name finds the resource that ran out at the lowest scale that failed. If that trial does not show
// one, as when it only just broke a bound, those up to twice as high are asked in turn.
func Name(trials []Trial) Finding {
	trials = slices.Clone(trials)
	slices.SortStableFunc(trials, func(a, b Trial) int { return cmp.Compare(a.Scale, b.Scale) })
	s := search{trials: trials}
	var failed []Trial
	for _, t := range trials {
		s.best.keepBest(t.Best)
		s.queryTime = least(s.queryTime, t.Worst.queryTime())
		if t.Failed && (len(failed) == 0 || t.Scale <= maxOverload*failed[0].Scale) {
			failed = append(failed, t)
		}
	}
	if len(failed) == 0 {
		return Finding{}
	}
	for _, rule := range []func(Trial) Finding{s.exhausted, queueing} {
		for _, t := range failed {
			finding := rule(t)
			if finding.Resource != Unknown {
				return s.withMemory(finding, t)
			}
		}
	}
	return Finding{Evidence: append(doubts(failed[0]), s.ruledOut(failed[0])...)}
}

// search is the trials in order of scale, and what the system does at its ease.
type search struct {
	trials    []Trial
	best      Waits
	queryTime float64
}

// slower is a rise that neither chance nor a busy machine's jitter accounts for.
func slower(now, usual float64) bool { return usual > 0 && now > 2*usual+0.005 }

func (s search) hitsSlowed(t Trial) bool   { return slower(t.Worst.Hit, s.best.Hit) }
func (s search) missesSlowed(t Trial) bool { return slower(t.Worst.Miss, s.best.Miss) }

// queriesSlowed needs queries to overlap, or they cannot be holding each other up.
func (s search) queriesSlowed(t Trial) bool {
	return t.Worst.Running >= 1 && s.queryTime > 0 && t.Worst.queryTime() > 2*s.queryTime+0.001
}

func (s search) exhausted(t Trial) Finding {
	if !t.Exact {
		return s.inferred(t)
	}
	r := t.Worst.Exhausted()
	if r == Unknown {
		return Finding{}
	}
	return byUse(r, t)
}

// Exhausted is the resource that has run out, if one has. Where several have, it is the one that brings on the
// others: a cache that times out sends its reads to the database, and a wait for either ties up a worker.
func (a Activity) Exhausted() Resource {
	const full = 0.97
	shard := a.busiest(Cache, Network)
	if a.Shares[shard].Used >= full {
		return shard
	}
	for _, r := range []Resource{a.busiest(shard, Database), Servers} {
		if a.Shares[r].Used >= Saturated {
			return r
		}
	}
	return Unknown
}

func (a Activity) busiest(among ...Resource) Resource {
	return slices.MaxFunc(among, func(x, y Resource) int { return cmp.Compare(a.Shares[x].Used, a.Shares[y].Used) })
}

// queueing names a resource that is not full but stands out, since a tight bound breaks at its first queue.
func queueing(t Trial) Finding {
	const lead = 1.5
	r := t.Worst.busiest(All()...)
	used := t.Worst.Shares[r].Used
	rivalled := slices.ContainsFunc(All(), func(other Resource) bool { return other != r && lead*t.Worst.Shares[other].Used > used })
	if !t.Exact || used < strained || rivalled {
		return Finding{}
	}
	return byUse(r, t)
}

func byUse(r Resource, t Trial) Finding {
	evidence := []Evidence{useOf(r, t)}
	for _, other := range All() {
		_, known := t.Worst.Shares[other]
		if known && other != r {
			evidence = append(evidence, useOf(other, t))
		}
	}
	return Finding{Resource: r, Part: t.Worst.Shares[r].Part, Evidence: evidence}
}

func useOf(r Resource, t Trial) Evidence {
	share := t.Worst.Shares[r]
	if r == Database && t.Worst.Pool > 0 {
		return Evidence{Kind: PoolBusy, Scale: t.Scale, Resource: r, Part: share.Part, Value: share.Used, Base: float64(t.Worst.Pool)}
	}
	return Evidence{Kind: InUse, Scale: t.Scale, Resource: r, Part: share.Part, Value: share.Used}
}

// readTimes sets a trial's hits and misses beside the best of any.
func (s search) readTimes(t Trial) (hits, misses Evidence) {
	return Evidence{Kind: HitTime, Scale: t.Scale, Value: t.Worst.Hit, Base: s.best.Hit},
		Evidence{Kind: MissTime, Scale: t.Scale, Value: t.Worst.Miss, Base: s.best.Miss}
}

func unmeasured(e Evidence) bool { return e.Value == 0 && e.Resource == Unknown }

// inferred is for a real system, which states neither its pool nor its workers.
func (s search) inferred(t Trial) Finding {
	w := t.Worst
	hits, misses := s.readTimes(t)
	found := func(r Resource, evidence ...Evidence) Finding {
		return Finding{Resource: r, Part: w.Shares[r].Part, Evidence: slices.DeleteFunc(evidence, unmeasured)}
	}
	onlyMisses := s.missesSlowed(t) && w.Hit > 0 && !s.hitsSlowed(t)
	plateau, flat := s.plateau(t)
	switch {
	case w.Shares[Cache].Used >= Saturated:
		return found(Cache, useOf(Cache, t), hits)
	case w.Shares[Database].Used >= pinned && (s.missesSlowed(t) || s.hitsSlowed(t) || s.best.Miss == 0):
		return found(Database, useOf(Database, t), plateau, misses, hits)
	case onlyMisses && s.queriesSlowed(t) && !t.Proxied:
		return found(Database, Evidence{Kind: QueryTime, Scale: t.Scale, Value: w.queryTime(), Base: s.queryTime}, misses, hits)
	case onlyMisses && flat && !t.Proxied && !databaseUnused(t):
		return found(Database, plateau, misses, hits)
	case w.Shares[Servers].Used >= pinned && s.hitsSlowed(t):
		// Slow hits alone are no evidence: workers that wait for a slow link or a pooler hold them up just the same.
		evidence := []Evidence{useOf(Servers, t), hits, misses}
		for _, r := range []Resource{Database, Cache} {
			_, known := w.Shares[r]
			if known {
				evidence = append(evidence, useOf(r, t))
			}
		}
		return found(Servers, evidence...)
	}
	return Finding{}
}

// plateau compares a trial with the nearest that had clearly less load, and reports whether queries hardly rose.
func (s search) plateau(t Trial) (Evidence, bool) {
	const clearlyMore = 1.15
	for _, below := range slices.Backward(s.trials) {
		load, queries := t.Scale/below.Scale, below.Worst.Queries
		if load < clearlyMore || queries == 0 {
			continue
		}
		if t.Worst.Queries > 0 && t.Worst.Queries/queries-1 < (load-1)/2 {
			return Evidence{Kind: QueryRate, Scale: t.Scale, Value: t.Worst.Queries, Base: queries, BaseScale: below.Scale}, true
		}
		break
	}
	return Evidence{}, false
}

// databaseIdle needs a reading, unless next to nothing reaches the database: a starved pool also ties up workers.
func (s search) databaseIdle(t Trial) bool {
	const nextToNothing = 0.001
	share, known := t.Worst.Shares[Database]
	if !known {
		return t.Worst.Missed <= nextToNothing
	}
	return share.Used < strained && !s.queriesSlowed(t)
}

// databaseUnused is a pool so empty that misses must be waiting for something else.
func databaseUnused(t Trial) bool {
	share, known := t.Worst.Shares[Database]
	return known && share.Used < strained/2
}

// cacheIdle goes by cores, since a few connections can fill one of memcached's threads and leave the others idle.
func cacheIdle(w Period) bool {
	_, known := w.Shares[Cache]
	return known && w.CacheCores < strained
}

// withMemory notes when evictions account for most of what the database is asked. A query that
// times out fills nothing and so evicts nothing, so the highest trial that passed is asked too.
func (s search) withMemory(f Finding, failed Trial) Finding {
	if f.Resource != Database {
		return f
	}
	asked := []Trial{failed}
	for _, t := range s.trials {
		if !t.Failed && t.Scale <= failed.Scale {
			asked = []Trial{t, failed}
		}
	}
	for _, t := range asked {
		// One miss may cost several queries, and several misses may share one.
		fills := least(t.Worst.CacheMisses, t.Worst.Queries)
		if fills > 0 && t.Worst.Evictions >= fills/2 {
			f.Memory = true
			f.Evidence = slices.Insert(f.Evidence, 1, Evidence{Kind: Evictions, Scale: t.Scale, Value: t.Worst.Evictions, Base: fills})
			break
		}
	}
	return f
}

// ruledOut says where a real system's slow reads did not wait, and so what is left to look at.
func (s search) ruledOut(t Trial) []Evidence {
	if t.Exact || t.Faulted || !s.hitsSlowed(t) && !s.missesSlowed(t) {
		return nil
	}
	hits, misses := s.readTimes(t)
	evidence := slices.DeleteFunc([]Evidence{hits, misses}, unmeasured)
	if s.databaseIdle(t) {
		evidence = append(evidence, Evidence{Kind: RuledOut, Resource: Database})
	}
	if cacheIdle(t.Worst) {
		evidence = append(evidence, Evidence{Kind: RuledOut, Resource: Cache})
	}
	return append(evidence, Evidence{Kind: NotRuledOut})
}

// doubts says what a trial showed that names no resource, and what was not measured.
func doubts(t Trial) (evidence []Evidence) {
	for _, r := range All() {
		_, known := t.Worst.Shares[r]
		switch {
		case known:
			evidence = append(evidence, useOf(r, t))
		case !t.Exact && (r == Database || r == Cache):
			evidence = append(evidence, Evidence{Kind: NotRead, Resource: r})
		}
	}
	if !t.Exact && t.Worst.CacheBytes >= fastLink {
		evidence = append(evidence, Evidence{Kind: BytesSent, Scale: t.Scale, Value: t.Worst.CacheBytes})
	}
	return evidence
}
