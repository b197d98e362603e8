package fit

import (
	"cmp"
	"math"
	"slices"
)

const (
	maxSurges = 50
	hottest   = 10
)

// Surge is a time in which one key was read far more than usual. It counts only the extra reads.
type Surge struct {
	Key      string  `json:"key"`
	From     float64 `json:"from"`
	To       float64 `json:"to"`
	Requests int64   `json:"requests"`
	Peak     float64 `json:"peak_rate"`

	key    *key
	span   span
	series []float64
}

// Scan is a run of keys in order, or else a burst of keys that were read only once.
type Scan struct {
	InOrder  bool    `json:"in_order"`
	From     float64 `json:"from"`
	To       float64 `json:"to"`
	Requests int64   `json:"requests"`
}

// conclude takes scans and surges out of the reads, and fits what is left.
func (t *Traffic) conclude(c *keyCounter) {
	t.timeline, t.Sampling, t.absent, t.steady = c.timeline, c.sampling, c.absent, slices.Clone(c.found)
	t.Duration, t.Interval = c.timeline.length.Seconds(), c.timeline.width.Seconds()
	for i, count := range c.all {
		t.Rates = append(t.Rates, count/c.timeline.seconds(span{i, i + 1}))
	}
	for _, k := range c.keys {
		t.Keys += k.weight
		if k.found > 0 {
			t.ranked = append(t.ranked, k)
		}
		if k.absent > 0 {
			t.NotFound.Keys += k.weight
		}
	}
	t.Keys = min(t.Keys, c.survey.keyed)
	if absent := sum(c.absent); absent > 0 {
		n := &t.NotFound
		n.Requests, n.Share = int64(absent), absent/float64(t.Requests)
		n.Keys = max(1, min(n.Keys, n.Requests))
		n.Repeated = 1 - float64(n.Keys)/absent
	}
	t.HitRatios = c.stack.ratios(sum(c.found), c.sampling)

	t.Scans, t.Surges, t.Hottest = []Scan{}, []Surge{}, []HotKey{}
	t.takeRuns(c.runs.runs)
	t.takeOnceOnly()
	t.takeSurges()
	slices.SortStableFunc(t.Scans, func(a, b Scan) int { return cmp.Compare(a.From, b.From) })

	slices.SortStableFunc(t.ranked, func(a, b *key) int { return cmp.Compare(b.ordinary, a.ordinary) })
	for i, k := range t.ranked {
		k.rank = i + 1
	}
	for i := range t.Surges {
		t.Surges[i].Key = t.Surges[i].key.name()
	}
	byReads := slices.SortedStableFunc(slices.Values(t.ranked), func(a, b *key) int { return cmp.Compare(b.found, a.found) })
	for _, k := range byReads[:min(hottest, len(byReads))] {
		t.Hottest = append(t.Hottest, HotKey{k.name(), k.found})
	}
	t.Zipf, t.Exponent = fitZipf(t.ranked)
	if t.wholePaths {
		if shape, share := commonShape(t.ranked); share > 0.5 {
			t.Pattern, t.patternShare = shape.String(), share
		}
	}
}

func (t *Traffic) takeRuns(runs []*ascendingRun) {
	if len(runs) == 0 {
		return
	}
	for _, r := range runs {
		from, to := r.from.Seconds(), max(r.to.Seconds(), r.from.Seconds()+0.001)
		t.Scans = append(t.Scans, Scan{InOrder: true, From: from, To: to, Requests: r.length})
		for i := range t.steady {
			overlap := min(to, t.timeline.start(i+1).Seconds()) - max(from, t.timeline.start(i).Seconds())
			t.steady[i] = max(0, t.steady[i]-float64(r.length)*max(overlap, 0)/(to-from))
		}
	}
	for _, k := range t.ranked {
		stem, n, numbered := stemOf([]byte(k.id))
		for _, r := range runs {
			if numbered && stem == r.stem && n >= r.first && n <= r.last {
				k.ordinary = max(0, k.ordinary-1)
			}
		}
	}
}

// takeOnceOnly relies on this: in steady traffic, the keys that are read only once are spread evenly over the reads.
func (t *Traffic) takeOnceOnly() {
	once := func(k *key) bool { return k.found == 1 && k.ordinary == 1 }
	sampled, counts := t.timeline.series(), t.timeline.series()
	for _, k := range t.ranked {
		if once(k) {
			sampled[k.interval]++
			counts[k.interval] += float64(k.weight)
		}
	}
	spans := bursts(sampled, t.steady, float64(t.Sampling))
	extra := excess(counts, t.steady, spans)
	for _, s := range spans {
		if reads := sum(s.of(extra)); reads >= minRun {
			t.Scans = append(t.Scans, Scan{From: t.timeline.start(s.from).Seconds(), To: t.timeline.start(s.to).Seconds(), Requests: int64(reads)})
		} else {
			clear(s.of(extra))
		}
	}
	t.takeFromSteady(extra)
	for _, k := range t.ranked {
		if once(k) && extra[k.interval] > 0 {
			k.ordinary = 0
			extra[k.interval] -= float64(k.weight)
		}
	}
}

// takeSurges makes two passes. A large surge lowers the usual share of every other key, so
// each suspect is judged again once the larger ones are out of the way.
func (t *Traffic) takeSurges() {
	var suspects []*key
	size := map[*key]float64{}
	for _, k := range t.ranked {
		if spans := bursts(k.series, t.steady, 1); len(spans) > 0 {
			suspects, size[k] = append(suspects, k), sum(excess(k.series, t.steady, spans))
		}
	}
	slices.SortStableFunc(suspects, func(a, b *key) int { return cmp.Compare(size[b], size[a]) })
	for _, k := range suspects {
		spans := bursts(k.series, t.steady, 1)
		extra := excess(k.series, t.steady, spans)
		for _, s := range spans {
			reads := math.Round(sum(s.of(extra)))
			if reads == 0 || len(t.Surges) == maxSurges {
				clear(s.of(extra))
				continue
			}
			k.ordinary = max(0, k.ordinary-reads)
			t.Surges = append(t.Surges, Surge{
				From: t.timeline.start(s.from).Seconds(), To: t.timeline.start(s.to).Seconds(),
				Requests: int64(reads), Peak: slices.Max(s.of(extra)) / t.Interval, key: k, span: s, series: extra,
			})
		}
		t.takeFromSteady(extra)
	}
}

func (t *Traffic) takeFromSteady(series []float64) {
	for i, count := range series {
		t.steady[i] = max(0, t.steady[i]-count)
	}
}
