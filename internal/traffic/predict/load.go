package predict

import (
	"maps"
	"slices"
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
	var timed []timedWorkload
	start := duration
	for _, w := range list {
		if Covers(w) {
			from, to := w.Span(catalog, duration, scale)
			timed = append(timed, timedWorkload{w, from, to})
			if w.Type == workloads.Zipf && firstRate(w) > 0 {
				start = min(start, from)
			}
		}
	}
	if start == duration {
		return nil
	}
	freeze := func(rate func(timedWorkload) workloads.Rate) (load Load) {
		for _, w := range timed {
			if r := rate(w) * workloads.Rate(scale); r > 0 {
				w.At, w.For, w.Stages, w.Rate = 0, 0, nil, r
				load = append(load, w.Workload)
			}
		}
		return load
	}
	opening := freeze(func(w timedWorkload) workloads.Rate {
		// A catalog that ramps up from nothing stands for the traffic that it ramps to.
		if w.Type == workloads.Zipf && w.from == start {
			return firstRate(w.Workload)
		}
		return w.rateAt(start)
	})
	peak := opening
	for _, w := range timed {
		for _, at := range w.corners() {
			// The margin keeps rounding from making a second load of the same one.
			if load := freeze(func(w timedWorkload) workloads.Rate { return w.rateAt(at) }); load.Rate() > peak.Rate()*(1+1e-6) {
				peak = load
			}
		}
	}
	if peak.Rate() == opening.Rate() {
		return []Load{opening}
	}
	return []Load{opening, peak}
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
	absent     bool
}

// traffic is what one shard is asked for.
type traffic struct {
	groups []group
	// uniqueAbsent is the rate of ids that do not exist and never repeat.
	uniqueAbsent float64
}

// spread divides a load among the shards, in few enough groups to sum over many times.
func spread(load Load, catalog *workloads.Catalog, system System) []traffic {
	shards := make([]traffic, system.Shards)
	rateOf, hot, novel := sources(load, catalog)
	isHot := map[int64]bool{}
	for _, id := range slices.Sorted(maps.Keys(hot)) {
		rank, exists := catalog.Rank(id)
		g := group{keys: 1, rate: hot[id], absent: !exists}
		if exists {
			g.rate, isHot[rank] = g.rate+rateOf(rank), true
		}
		shard := &shards[system.ShardOf(id)]
		shard.groups = append(shard.groups, g)
	}

	hashed := min(catalog.Len(), head)
	shares, runs := make([]float64, len(shards)), make([]run, len(shards))
	for rank := int64(1); rank <= hashed; rank++ {
		shard := system.ShardOf(catalog.ID(rank))
		shares[shard] += 1 / float64(hashed)
		if !isHot[rank] {
			runs[shard].add(1, rateOf(rank))
		}
	}

	// The rest fall on the shards as the head did, which also holds if a hash tag pins them all to one.
	tail := tailOf(catalog, rateOf, slices.Sorted(maps.Keys(isHot)))
	for i := range shards {
		shards[i].groups = append(shards[i].groups, runs[i].groups...)
		for _, g := range tail {
			shards[i].groups = append(shards[i].groups, group{keys: g.keys * shares[i], rate: g.rate})
		}
		shards[i].uniqueAbsent = novel * shares[i]
	}
	return shards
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
