package diagnose

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// mainShare is the share of the excess that a cause has to account for.
	mainShare = 0.6
	// minExcess is the least excess, in requests, that is worth explaining.
	minExcess = 10
)

// breach is the seconds in which a bound was broken, and the healthy ones to compare them with.
type breach struct {
	*timeline
	result assertions.Result
	metric *metric.Metric
	// symptom grows as the bound's metric gets worse.
	symptom series
	// selects keeps the workloads that the bound names, and counted those whose misses bear on it.
	selects, counted filter
	window           seconds
	// peak is the window's worst second.
	peak int
	// healthy is empty if all misses are to be explained, not only a rise in them.
	healthy []int
}

// newBreach is nil if the bound was broken in a way that no cause here explains.
func newBreach(run *timeline, result assertions.Result) *breach {
	a, m := result.Assertion, metric.Named(result.Assertion.Metric)
	b := &breach{timeline: run, result: result, metric: m, selects: metric.Filter{Workload: a.Workload, Read: a.Read}.Keeps, counted: anyRead}
	tooHigh := a.Max != nil && (a.Min == nil || result.Observed != nil && *result.Observed > a.Max.Value)
	if tooHigh == m.LowIsBad {
		return nil
	}
	switch {
	case m == metric.HitRatio:
		// This is wider than the metric's own selection: a route that defines no hit still shows its misses as failures.
		b.counted = func(w results.Workload) bool {
			return b.selects(w) && anyRead(w) && (!w.Absent || a.Workload == w.Name)
		}
		b.symptom = b.count(b.counted, counter{"missed or rejected", func(c *results.Cell) int64 { return b.missed.of(c) + rejected.of(c) }})
	case m == metric.Latency:
		b.symptom = b.count(b.selects, slowerThan(maxDuration(result)))
	case m.Count != nil && !m.LowIsBad:
		b.symptom = b.count(b.selects, counterOf(m))
	default:
		b.symptom = b.signal(a.Metric)
	}
	if b.symptom == nil || !b.findWindow() {
		return nil
	}
	b.findHealthy()
	return b
}

// maxDuration is the max of a bound on a time.
func maxDuration(result assertions.Result) time.Duration {
	return time.Duration(result.Assertion.Max.Value * float64(time.Second))
}

// findWindow narrows a long breach to the seconds that were at least half as bad as its worst.
func (b *breach) findWindow() bool {
	var judged []int
	broken := secondsOf(*b.result.When)
	for second := max(broken.from, 0); second < min(broken.to, b.length); second++ {
		if b.inScope(seconds{second, second + 1}.span()) {
			judged = append(judged, second)
		}
	}
	if len(judged) == 0 {
		return false
	}
	bySymptom := func(x, y int) int { return cmp.Compare(b.symptom(x), b.symptom(y)) }
	b.peak = slices.MaxFunc(judged, bySymptom)
	half := (b.symptom(b.peak) + b.symptom(slices.MinFunc(judged, bySymptom))) / 2
	judged = slices.DeleteFunc(judged, func(second int) bool { return b.symptom(second) < half })
	b.window = seconds{judged[0], judged[len(judged)-1] + 1}
	return true
}

func (b *breach) inScope(span results.Span) bool {
	return slices.ContainsFunc(b.result.Scope, func(piece results.Span) bool { return overlap(piece, span) })
}

// findHealthy takes the seconds with about the lowest share of misses. It prefers
// those before the trouble, and leaves out any in which there was hardly a read.
func (b *breach) findHealthy() {
	reads, misses := b.count(anyRead, due), b.count(anyRead, b.missed)
	share := func(second int) float64 { return misses(second) / reads(second) }
	var busy []int
	for second := range min(b.length, secondOf(b.Plan.Duration)) {
		if reads(second) > reads(b.peak)/20 && second != b.peak {
			busy = append(busy, second)
		}
	}
	if len(busy) == 0 {
		return
	}
	slices.SortStableFunc(busy, func(x, y int) int { return cmp.Compare(share(x), share(y)) })
	low := share(busy[len(busy)/10])
	b.healthy = slices.DeleteFunc(busy, func(second int) bool { return share(second) > 1.3*low+0.01 })
	// Of those, the calmer half by the symptom: a hung cache or a hot shard adds no misses.
	slices.SortStableFunc(b.healthy, func(x, y int) int { return cmp.Compare(b.symptom(x), b.symptom(y)) })
	calm := b.symptom(b.healthy[len(b.healthy)/10])
	b.healthy = slices.DeleteFunc(b.healthy, func(second int) bool {
		return b.symptom(second) > calm+math.Abs(b.symptom(b.peak)-calm)/2
	})
	if before := slices.DeleteFunc(slices.Clone(b.healthy), func(second int) bool { return second >= b.window.from }); len(before) >= 2 {
		b.healthy = before
	}
}

// usual is a series' mean over the healthy seconds.
func (b *breach) usual(f series) (mean float64) {
	for _, second := range b.healthy {
		mean += f(second) / float64(len(b.healthy))
	}
	return mean
}

// excess is how much more there was in the window than in as many healthy seconds.
func (b *breach) excess(f series) float64 { return f.sum(b.window) - b.usual(f)*b.window.count() }

// beyondChance reports whether a count is clearly more than the one expected.
func beyondChance(count, expected float64) bool {
	return count-expected >= max(minExcess, 4*math.Sqrt(max(expected, 0)), expected/4)
}

func (b *breach) rose(f series) bool {
	return beyondChance(f.sum(b.window), b.usual(f)*b.window.count())
}

// steady is more than not to have risen: 11 misses against 1 are too few to name a cause, but rule none out.
func (b *breach) steady(f series) bool {
	return f.sum(b.window) <= 1.25*b.usual(f)*b.window.count()+1 && !b.rose(f)
}

// misses are those of the chosen workloads that bear on the bound.
func (b *breach) misses(chosen filter) series {
	return b.count(func(w results.Workload) bool { return chosen(w) && b.counted(w) }, b.missed)
}

// share is the part of the excess misses that n of them make up, or 0 if there is no clear excess.
func (b *breach) share(n float64) float64 {
	all := b.misses(anyRead)
	if !b.rose(all) {
		return 0
	}
	return min(n/b.excess(all), 1)
}

// lostHits counts, by the second, the misses of ordinary reads beyond their workload's healthy share.
// If 2% usually miss, then 50 misses in 1,000 reads are 30 lost hits, and 40 in 2,000 are none.
func (b *breach) lostHits() series {
	expected := make([]float64, b.length)
	pooled := b.usual(b.count(ordinary, b.missed)) / max(b.usual(b.count(ordinary, due)), 1)
	for _, w := range b.Plan.Workloads {
		if !ordinary(w) || !b.counted(w) {
			continue
		}
		reads, ratio := b.count(only(w), due), pooled
		if usual := b.usual(reads); usual > 0 {
			ratio = b.usual(b.count(only(w), b.missed)) / usual
		}
		for second := range expected {
			expected[second] += ratio * reads(second)
		}
	}
	misses, usual := b.misses(ordinary), seriesOf(expected)
	return func(second int) float64 { return misses(second) - usual(second) }
}

func only(w results.Workload) filter {
	return func(other results.Workload) bool { return other.Name == w.Name }
}

// hitsWereLost reports whether most of the excess is ordinary reads that used to hit.
func (b *breach) hitsWereLost() bool { return b.share(b.lostHits().sum(b.window)) >= mainShare }

// onset is the first second of the unbroken run of trouble that leads to the peak.
func (b *breach) onset(trouble series) int {
	second := b.peak
	for second > 0 && trouble(second-1) >= max(trouble(b.peak)/5, minExcess) {
		second--
	}
	return second
}

// symptomRose reports whether the metric itself was better in the healthy seconds.
// If not, whatever else changed did not break the bound.
func (b *breach) symptomRose() bool {
	return len(b.healthy) > 0 && b.symptom.mean(b.window) > 1.2*b.usual(b.symptom)
}

// neverHealthy reports whether a bound that misses bear on directly was broken even at the best of times.
func (b *breach) neverHealthy() bool {
	a := b.result.Assertion
	switch a.Metric {
	case metric.HitRatio.Name:
		return len(b.healthy) == 0 || b.usual(b.symptom) > (1-a.Min.Value)*b.usual(b.count(b.counted, due))
	case metric.DBDemand.Name, metric.DBQPS.Name, cacheEvictions, cacheRefusals:
		// Far more queries than misses come from somewhere else.
		const queriesPerMiss = 5
		return (len(b.healthy) == 0 || b.usual(b.symptom) > a.Max.Value) &&
			(!b.marksHits() || b.symptom.sum(b.window) <= queriesPerMiss*b.misses(anyRead).sum(b.window))
	}
	return false
}

// queriesForMisses is the database's load, if that rose and no reply says whether it was a hit. Otherwise it is nil.
func (b *breach) queriesForMisses() series {
	load, _ := b.database()
	if b.marksHits() || load == nil || !b.rose(load) {
		return nil
	}
	return load
}

// withoutBaseline has no healthy seconds, so that all misses are to be explained.
func (b *breach) withoutBaseline() *breach {
	bare := *b
	bare.healthy = nil
	return &bare
}

// generatorFellBehind reports whether the load came in bursts of the generator's own making.
func (b *breach) generatorFellBehind() bool {
	// At a low rate one read is over the tolerated share, but it takes several to make a burst.
	const tolerated, noBurst = 0.01, 2
	around := seconds{b.window.from - 1, b.window.to}
	for _, absent := range b.Absences() {
		if secondOf(absent.From) < around.to && around.from <= secondOf(absent.To) {
			return true
		}
	}
	lostOrLate := b.count(anyRead, counter{"lost or late", func(c *results.Cell) int64 { return c.Lost + c.Late }})
	return lostOrLate.sum(around) > max(tolerated*b.count(anyRead, due).sum(around), noBurst)
}

// trigger finds the fault that set off the trouble. To coincide is not enough: the
// trouble must rise when the fault comes, last from then until the peak, and be
// mostly new since then.
func (b *breach) trigger(trouble series, effects fault.Effect) (Fault, bool) {
	for _, f := range b.faults(effects) {
		began := secondOf(f.Acted.From)
		if began > b.peak {
			continue
		}
		before := trouble.mean(seconds{max(began-2, 0), began})
		first, rise := max(trouble(began), trouble(began+1)), trouble(b.peak)-before
		lasted := true
		for second := began + 1; second < b.peak; second++ {
			lasted = lasted && trouble(second)-before >= rise/5
		}
		if lasted && beyondChance(first, before) && rise >= mainShare*(trouble(b.peak)-b.usual(trouble)) {
			return f, true
		}
	}
	return Fault{}, false
}

// mostlyRejected reports whether what broke the bound is replies of 4xx, which say nothing of the cache.
func (b *breach) mostlyRejected() bool {
	return (b.metric == metric.ErrorRatio || b.metric == metric.HitRatio) &&
		b.count(func(w results.Workload) bool { return b.selects(w) && (w.Writes || b.counted(w)) }, rejected).sum(b.window) >= max(mainShare*b.symptom.sum(b.window), 1)
}

// compared reports whether figures are set against healthy seconds.
func (b *breach) compared() bool { return len(b.healthy) > 0 }

// change sets a rate in the window beside the healthy one.
func (b *breach) change(claim Claim, f series) Finding {
	return Finding{Claim: claim, Span: b.window.span(), Rate: rate(f.mean(b.window)), BaseRate: rate(b.usual(f)), Compared: b.compared()}
}

// signalChange claims nothing of a signal that was not sampled.
func (b *breach) signalChange(name string, f series) Finding {
	if f == nil {
		return Finding{}
	}
	finding := b.change(SignalRate, f)
	finding.Name = name
	return finding
}

func (b *breach) missChange() Finding {
	if b.count(b.counted, failed).sum(b.window) > 0 {
		return b.change(MissOrFailureRate, b.misses(anyRead))
	}
	return b.change(MissRate, b.misses(anyRead))
}

func (b *breach) databaseChange() Finding {
	load, name := b.database()
	if load == nil || !b.rose(load) {
		return Finding{}
	}
	return b.signalChange(name, load)
}
