package predict

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/cachedrill/cachedrill/workloads"
)

// Load is traffic that holds still: each workload's Rate is what it sends, scale included.
type Load []workloads.Workload

// Rate is the reads per second of all workloads.
func (l Load) Rate() (rate float64) {
	for _, w := range l {
		rate += float64(w.Rate)
	}
	return rate
}

// Covers reports whether predictions count the workload. A scan or a replay has no
// steady state, and only the target decides the rate of a closed loop.
func Covers(w workloads.Workload) bool {
	return !w.Writes() && !w.ClosedLoop() && w.Type != workloads.Scan && w.Type != workloads.Replay
}

// Loads returns the traffic when the first zipf workload starts and, if it
// differs, at the peak. It returns nothing if no zipf workload has a rate.
func Loads(list []workloads.Workload, catalog *workloads.Catalog, duration time.Duration, scale float64) []Load {
	timed, start := newSchedule(list, catalog, duration, scale), duration
	for _, w := range timed {
		if w.Type == workloads.Zipf && firstRate(w.Workload) > 0 {
			start = min(start, w.from)
		}
	}
	if start == duration {
		return nil
	}
	opening := timed.freeze(scale, func(w timedWorkload) workloads.Rate {
		// A catalog that ramps up from nothing stands for the traffic that it ramps to.
		if w.Type == workloads.Zipf && w.from == start {
			return firstRate(w.Workload)
		}
		return w.rateAt(start)
	})
	peak := timed.peak(opening, scale, 0, duration)
	if peak.Rate() == opening.Rate() {
		return []Load{opening}
	}
	return []Load{opening, peak}
}

// Peak returns the highest traffic between two moments of a run, at scale 1. It is empty if there is none.
func Peak(list []workloads.Workload, catalog *workloads.Catalog, duration, from, to time.Duration) Load {
	return newSchedule(list, catalog, duration, 1).peak(nil, 1, from, to)
}

// schedule is the workloads that predictions cover.
type schedule []timedWorkload

func newSchedule(list []workloads.Workload, catalog *workloads.Catalog, duration time.Duration, scale float64) (timed schedule) {
	for _, w := range list {
		if Covers(w) {
			from, to := w.Span(catalog, duration, scale)
			timed = append(timed, timedWorkload{w, from, to})
		}
	}
	return timed
}

func (s schedule) freeze(scale float64, rate func(timedWorkload) workloads.Rate) (load Load) {
	for _, w := range s {
		if r := rate(w) * workloads.Rate(scale); r > 0 {
			w.At, w.For, w.Stages, w.Rate = 0, 0, nil, r
			load = append(load, w.Workload)
		}
	}
	return load
}

// peak returns best unless there is more traffic at some moment between from and to.
func (s schedule) peak(best Load, scale float64, from, to time.Duration) Load {
	for _, w := range s {
		for _, corner := range w.corners() {
			load := s.freeze(scale, func(w timedWorkload) workloads.Rate { return w.rateAt(min(max(corner, from), to-1)) })
			// The margin keeps rounding from making a second load of the same one.
			if load.Rate() > best.Rate()*(1+1e-6) {
				best = load
			}
		}
	}
	return best
}

func firstRate(w workloads.Workload) workloads.Rate {
	if i := slices.IndexFunc(w.Stages, func(s workloads.Stage) bool { return s.Rate > 0 }); w.Rate == 0 && i >= 0 {
		return w.Stages[i].Rate
	}
	return w.Rate
}

type timedWorkload struct {
	workloads.Workload
	from, to time.Duration
}

func (w timedWorkload) rateAt(at time.Duration) workloads.Rate {
	if at < w.from || at >= w.to {
		return 0
	}
	rate, into := w.Rate, at-w.from
	for _, stage := range w.Stages {
		if into < stage.Over {
			return rate + (stage.Rate-rate)*workloads.Rate(float64(into)/float64(stage.Over))
		}
		rate, into = stage.Rate, into-stage.Over
	}
	return rate
}

// corners are the moments on either side of each bend in the rate. A sum of ramps peaks at one of them.
func (w timedWorkload) corners() []time.Duration {
	corners, at := []time.Duration{w.from, w.to - 1}, w.from
	for _, stage := range w.Stages {
		at += min(stage.Over, w.to-at)
		corners = append(corners, at, at-1)
	}
	return corners
}

const (
	// head is how many of the most popular keys are hashed one by one.
	head = 200_000
	// groupTolerance is how far the rates within a group, or the ranks within a step of the tail, may differ.
	groupTolerance = 0.01
	// Keys that are read less often than this, once in 30,000 years, need not be told apart.
	negligible = 1e-12
)

// group is a number of keys on one shard, each read rate times a second.
type group struct {
	keys, rate float64
	*kind
}

// traffic is what one shard is asked for.
type traffic struct {
	groups []group
	// novel has the total rate of ids that do not exist and never repeat, for each entry.
	novel []group
}

// spread divides a load among the shards, in few enough groups to sum over many times.
func spread(load Load, catalog *workloads.Catalog, system System) []traffic {
	rateOf, hot, novel := sources(load, catalog)
	ids := slices.AppendSeq(slices.Collect(maps.Keys(hot)), maps.Keys(system.Copies))
	slices.Sort(ids)
	ids, isHot := slices.Compact(ids), map[int64]bool{}
	for _, id := range ids {
		rank, exists := catalog.Rank(id)
		if exists {
			hot[id], isHot[rank] = hot[id]+rateOf(rank), true
		}
	}
	popular := make([]popularKey, min(catalog.Len(), head))
	for i := range popular {
		rank := int64(i + 1)
		popular[i].id = catalog.ID(rank)
		if !isHot[rank] {
			popular[i].rate = rateOf(rank)
		}
	}
	tail := tailOf(catalog, rateOf, slices.Sorted(maps.Keys(isHot)))

	shards := make([]traffic, system.Shards)
	for place, entry := range system.Entries {
		existing, absent := system.kindOf(entry), system.absentKind(place)
		for _, id := range ids {
			g := group{keys: 1, rate: hot[id] / float64(max(system.Copies[id], 1)), kind: existing}
			if _, exists := catalog.Rank(id); !exists {
				g.kind = absent
			}
			for _, name := range copiesOf(id, system.Copies[id]) {
				shards[entry.ShardOf(name)].add(g.kind, 1, g)
			}
		}
		shares, runs := make([]float64, len(shards)), make([]run, len(shards))
		for _, key := range popular {
			shard := entry.ShardOf(key.id)
			shares[shard] += 1 / float64(len(popular))
			runs[shard].add(1, key.rate)
		}
		// The rest fall on the shards as the head did, which also holds if a hash tag pins them all to one.
		for i := range shards {
			shards[i].add(existing, 1, runs[i].groups...)
			shards[i].add(existing, shares[i], tail...)
			if novel*shares[i] > 0 {
				shards[i].novel = append(shards[i].novel, group{rate: novel * shares[i], kind: absent})
			}
		}
	}
	return shards
}

// popularKey has a rate of 0 if it is counted among the hot keys.
type popularKey struct {
	id   string
	rate float64
}

// add takes a share of each group's keys.
func (t *traffic) add(k *kind, share float64, groups ...group) {
	for _, g := range groups {
		if g.rate*share > 0 {
			t.groups = append(t.groups, group{keys: g.keys * share, rate: g.rate, kind: k})
		}
	}
}

func copiesOf(id string, copies int) (names []string) {
	if copies == 0 {
		return []string{id}
	}
	for n := range copies {
		names = append(names, id+"#"+strconv.Itoa(n))
	}
	return names
}

// sources splits a load into the catalog's rate by rank, the hot keys' by id, and that of novel ids.
func sources(load Load, catalog *workloads.Catalog) (rateOf func(int64) float64, hot map[string]float64, novel float64) {
	var laws []workloads.Workload
	hot = map[string]float64{}
	for _, w := range load {
		switch w.Type {
		case workloads.Enumeration:
			novel += float64(w.Rate)
		case workloads.HotKey:
			ids := w.Keys
			if w.Key != "" {
				ids = []string{w.Key}
			}
			for _, id := range ids {
				hot[id] += float64(w.Rate) / float64(len(ids))
			}
		default:
			if i := slices.IndexFunc(laws, func(law workloads.Workload) bool { return law.Exponent == w.Exponent }); i >= 0 {
				laws[i].Rate += w.Rate
			} else {
				laws = append(laws, w)
			}
		}
	}
	rateOf = workloads.SteadyRate(laws, catalog, 1)
	if rateOf == nil {
		rateOf = func(int64) float64 { return 0 }
	}
	return rateOf, hot, novel
}

// tailOf groups the keys after the head, less the hot ones, whose ranks are in order.
// A power law is integrated by the midpoint rule; weights can jump, so each is read.
func tailOf(catalog *workloads.Catalog, rateOf func(int64) float64, hot []int64) []group {
	var tail run
	for first := int64(head + 1); first <= catalog.Len(); {
		width := int64(1)
		if !catalog.Weighted() {
			width = min(int64(float64(first)*groupTolerance), catalog.Len()-first+1)
		}
		before, _ := slices.BinarySearch(hot, first)
		after, _ := slices.BinarySearch(hot, first+width)
		tail.add(float64(width-int64(after-before)), rateOf(first+width/2))
		first += width
	}
	return tail.groups
}

// run gathers keys, in order of falling rate, into groups that keep their total rate.
type run struct {
	groups []group
	// least is the lowest rate that the last group takes.
	least float64
}

func (r *run) add(keys, rate float64) {
	switch {
	case keys == 0 || rate == 0:
	case len(r.groups) == 0 || rate < r.least && r.least > negligible:
		r.groups, r.least = append(r.groups, group{keys: keys, rate: rate}), rate*(1-groupTolerance)
	default:
		g := &r.groups[len(r.groups)-1]
		g.keys += keys
		g.rate += (rate - g.rate) * keys / g.keys
	}
}
