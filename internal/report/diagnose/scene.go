package diagnose

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// most is the share of the excess that a cause has to account for.
	most = 0.6
	// fewest is the least excess, in requests, that is worth explaining.
	fewest = 10
)

// scene is a stretch of trouble, and the healthy seconds to set it against.
type scene struct {
	*timeline
	result assertions.Result
	// symptom grows as the bound's metric gets worse.
	symptom series
	// counted are the workloads whose misses bear on the bound.
	counted filter
	window  seconds
	// peak is the window's worst second.
	peak int
	// healthy is empty if all misses are to be explained, not only a rise in them.
	healthy []int
}

// newScene is nil if the breach is of a kind that no cause here explains.
func newScene(run *timeline, result assertions.Result) *scene {
	a := result.Assertion
	s := &scene{timeline: run, result: result, counted: anyRead}
	tooHigh := a.Max != nil && (a.Min == nil || result.Observed != nil && *result.Observed > a.Max.Value)
	if tooHigh == (a.Metric == hitRatio) {
		return nil
	}
	switch a.Metric {
	case hitRatio:
		s.counted = func(w results.Workload) bool {
			return s.selects(w) && anyRead(w) && (!w.Absent || a.Workload == w.Name)
		}
		s.symptom = s.misses(anyRead)
	case latency:
		s.symptom = s.count(s.selects, slowerThan(time.Duration(a.Max.Value*float64(time.Second))))
	case errorRatio:
		s.symptom = s.count(s.selects, failed)
	case falseAbsentMetric:
		s.symptom = s.count(s.selects, deniedExisting)
	case degradedRatio:
		s.symptom = s.count(s.selects, func(c *results.Cell) int64 { return c.Degraded })
	default:
		s.symptom = s.signal(a.Metric)
	}
	if s.symptom == nil || !s.findWindow() {
		return nil
	}
	s.findHealthy()
	return s
}

func (s *scene) selects(w results.Workload) bool {
	a := s.result.Assertion
	return (a.Workload == "" || w.Within(a.Workload)) && (a.Read == "" || !w.Writes && a.Read == w.Route)
}

// findWindow narrows a long breach to the seconds that were at least half as bad as its worst.
func (s *scene) findWindow() bool {
	var judged []int
	breach := secondsOf(*s.result.When)
	for second := max(breach.from, 0); second < min(breach.to, len(s.cells)); second++ {
		if s.inScope(seconds{second, second + 1}.span()) {
			judged = append(judged, second)
		}
	}
	if len(judged) == 0 {
		return false
	}
	bySymptom := func(a, b int) int { return cmp.Compare(s.symptom(a), s.symptom(b)) }
	s.peak = slices.MaxFunc(judged, bySymptom)
	half := (s.symptom(s.peak) + s.symptom(slices.MinFunc(judged, bySymptom))) / 2
	judged = slices.DeleteFunc(judged, func(second int) bool { return s.symptom(second) < half })
	s.window = seconds{judged[0], judged[len(judged)-1] + 1}
	return true
}

func (s *scene) inScope(span results.Span) bool {
	return slices.ContainsFunc(s.result.Scope, func(piece results.Span) bool { return overlap(piece, span) })
}

// findHealthy takes the seconds with about the lowest share of misses. It prefers
// those before the trouble, and leaves out any in which there was hardly a read.
func (s *scene) findHealthy() {
	reads, misses := s.count(anyRead, due), s.count(anyRead, s.missed)
	share := func(second int) float64 { return misses(second) / reads(second) }
	var busy []int
	for second := range min(len(s.cells), secondOf(s.Plan.Duration)) {
		if reads(second) > reads(s.peak)/20 && second != s.peak {
			busy = append(busy, second)
		}
	}
	if len(busy) == 0 {
		return
	}
	slices.SortStableFunc(busy, func(a, b int) int { return cmp.Compare(share(a), share(b)) })
	low := share(busy[len(busy)/10])
	s.healthy = slices.DeleteFunc(busy, func(second int) bool { return share(second) > 1.3*low+0.01 })
	// Of those, the calmer half by the symptom: a hung cache or a hot shard adds no misses.
	slices.SortStableFunc(s.healthy, func(a, b int) int { return cmp.Compare(s.symptom(a), s.symptom(b)) })
	calm := s.symptom(s.healthy[len(s.healthy)/10])
	s.healthy = slices.DeleteFunc(s.healthy, func(second int) bool {
		return s.symptom(second) > calm+math.Abs(s.symptom(s.peak)-calm)/2
	})
	if before := slices.DeleteFunc(slices.Clone(s.healthy), func(second int) bool { return second >= s.window.from }); len(before) >= 2 {
		s.healthy = before
	}
}

// usual is a series' mean over the healthy seconds.
func (s *scene) usual(f series) (mean float64) {
	for _, second := range s.healthy {
		mean += f(second) / float64(len(s.healthy))
	}
	return mean
}

// excess is how much more there was in the window than in as many healthy seconds.
func (s *scene) excess(f series) float64 { return f.sum(s.window) - s.usual(f)*s.window.count() }

// beyondChance reports whether a count is clearly more than the one expected.
func beyondChance(count, expected float64) bool {
	return count-expected >= max(fewest, 4*math.Sqrt(max(expected, 0)), expected/4)
}

func (s *scene) rose(f series) bool {
	return beyondChance(f.sum(s.window), s.usual(f)*s.window.count())
}

// misses are those of the chosen workloads that bear on the bound.
func (s *scene) misses(chosen filter) series {
	return s.count(func(w results.Workload) bool { return chosen(w) && s.counted(w) }, s.missed)
}

// share is the part of the excess misses that n of them make up, or 0 if there is no clear excess.
func (s *scene) share(n float64) float64 {
	all := s.misses(anyRead)
	if !s.rose(all) {
		return 0
	}
	return min(n/s.excess(all), 1)
}

// lostHits counts, by the second, the misses of ordinary reads that would have been
// hits at their workload's healthy ratio. More traffic alone adds nothing to it.
func (s *scene) lostHits() series {
	expected := make([]float64, len(s.cells))
	pooled := s.usual(s.count(ordinary, s.missed)) / max(s.usual(s.count(ordinary, due)), 1)
	for _, w := range s.Plan.Workloads {
		if !ordinary(w) || !s.counted(w) {
			continue
		}
		reads, ratio := s.count(only(w), due), pooled
		if usual := s.usual(reads); usual > 0 {
			ratio = s.usual(s.count(only(w), s.missed)) / usual
		}
		for second := range expected {
			expected[second] += ratio * reads(second)
		}
	}
	misses := s.misses(ordinary)
	return func(second int) float64 {
		if second < 0 || second >= len(expected) {
			return 0
		}
		return misses(second) - expected[second]
	}
}

func only(w results.Workload) filter {
	return func(other results.Workload) bool { return other.Name == w.Name }
}

// hitsWereLost reports whether most of the excess is ordinary reads that used to hit.
func (s *scene) hitsWereLost() bool { return s.share(s.lostHits().sum(s.window)) >= most }

// onset is the first second of the unbroken run of trouble that leads to the peak.
func (s *scene) onset(trouble series) int {
	second := s.peak
	for second > 0 && trouble(second-1) >= max(trouble(s.peak)/5, fewest) {
		second--
	}
	return second
}

// symptomRose reports whether the metric itself was better in the healthy seconds.
// If not, whatever else changed did not break the bound.
func (s *scene) symptomRose() bool {
	return len(s.healthy) > 0 && s.symptom.mean(s.window) > 1.2*s.usual(s.symptom)
}

// neverHealthy reports whether a bound that misses bear on directly was broken even at the best of times.
func (s *scene) neverHealthy() bool {
	a := s.result.Assertion
	switch a.Metric {
	case hitRatio:
		return len(s.healthy) == 0 || s.usual(s.symptom) > (1-a.Min.Value)*s.usual(s.count(s.counted, due))
	case dbDemand, dbQPS, cacheEvictions, cacheRefusals:
		// Far more queries than misses come from somewhere else.
		const queriesPerMiss = 5
		return (len(s.healthy) == 0 || s.usual(s.symptom) > a.Max.Value) &&
			s.symptom.sum(s.window) <= queriesPerMiss*s.misses(anyRead).sum(s.window)
	}
	return false
}

func (s *scene) againstNothing() *scene {
	bare := *s
	bare.healthy = nil
	return &bare
}

// generatorStruggled reports whether the load came in bursts of the generator's own making.
func (s *scene) generatorStruggled() bool {
	const tolerated, longestLag = 0.01, 250 * time.Millisecond
	around := seconds{s.window.from - 1, s.window.to}
	for _, absent := range s.Absences() {
		if secondOf(absent.From) < around.to && around.from <= secondOf(absent.To) {
			return true
		}
	}
	astray := s.count(anyRead, func(c *results.Cell) int64 { return c.Lost + max(c.Late, c.Lag.Over(longestLag)) })
	return astray.sum(around) > tolerated*s.count(anyRead, due).sum(around)
}
