package overlay

import (
	"math"
	"slices"

	"github.com/cachedrill/cachedrill/internal/metric"
)

// Closeness sums up how a run's line follows the incident's.
type Closeness string

// The grades.
const (
	Close Closeness = "close"
	Rough Closeness = "rough"
	Far   Closeness = "far"
	// Steady is for a figure that hardly moved in the incident, and stayed at that level in the run.
	Steady Closeness = "steady"
	// Unknown comes with an Obstacle.
	Unknown Closeness = "unknown"
)

// Obstacle is why two lines cannot be compared.
type Obstacle string

// The obstacles.
const (
	NotMeasured Obstacle = "not-measured"
	// NotCovered means that the run lacks the incident's worst moment, or over a fifth of its points.
	NotCovered Obstacle = "not-covered"
	// NoReply means that a latency fell on a request without a reply, and so has no size.
	NoReply Obstacle = "no-reply"
)

// Score says how close two lines are.
type Score struct {
	Closeness Closeness
	Obstacle  Obstacle
	// Match is 1 less the distance between the lines, as a share of the distance between the incident and the flat
	// line that suits it best. So it is 1 for the same line, 0 for any flat one, and about a half for a spike of half
	// the height. Distances are root mean squares. It is NaN if the incident hardly moved, or there is an obstacle.
	Match float64
	// Gap is the mean distance between the lines, in the figure's unit, or NaN if there is an obstacle.
	Gap float64
	// IncidentWorst and RunWorst are the points at which each was at its worst. The run's figure is NaN if it has none.
	IncidentWorst, RunWorst Point
}

const (
	closeMatch, roughMatch = 0.7, 0.4
	minCovered             = 0.8
	minPoints              = 3
)

func score(points []Point, figure *metric.Metric) Score {
	s := Score{Closeness: Unknown, Match: math.NaN(), Gap: math.NaN()}
	shown := slices.DeleteFunc(slices.Clone(points), func(p Point) bool { return math.IsNaN(p.Incident) })
	both := slices.DeleteFunc(slices.Clone(shown), func(p Point) bool { return math.IsNaN(p.Run) })
	s.IncidentWorst = worst(shown, figure.LowIsBad, func(p Point) float64 { return p.Incident })
	s.RunWorst = worst(both, figure.LowIsBad, func(p Point) float64 { return p.Run })
	if len(both) < minPoints || float64(len(both)) < minCovered*float64(len(shown)) || math.IsNaN(s.IncidentWorst.Run) {
		s.Obstacle = NotCovered
		return s
	}
	if math.IsInf(s.RunWorst.Run, 1) {
		s.Obstacle = NoReply
		return s
	}

	var level, gap mean
	for _, p := range both {
		level.add(p.Incident)
		gap.add(math.Abs(p.Run - p.Incident))
	}
	var apart, fromFlat, widestGap, widestMove float64
	for _, p := range both {
		between, move := math.Abs(p.Run-p.Incident), math.Abs(p.Incident-level.value())
		apart, fromFlat = apart+between*between, fromFlat+move*move
		widestGap, widestMove = max(widestGap, between), max(widestMove, move)
	}
	s.Gap, s.Closeness = gap.value(), Far
	// Noise cannot be reproduced, so a figure that showed nothing else is compared by its level.
	usual := usualNoise(level.value(), figure.Units[0])
	noise := min(max(usual, 4*jitter(both)), 3*usual)
	if widestMove <= noise {
		if s.Gap <= usual && widestGap <= max(3*usual, 1.5*noise) {
			s.Closeness = Steady
		}
		return s
	}
	s.Match = max(0, 1-math.Sqrt(apart/fromFlat))
	if s.Match >= closeMatch {
		s.Closeness = Close
	} else if s.Match >= roughMatch {
		s.Closeness = Rough
	}
	return s
}

// usualNoise is how far a figure may stray from its level in calm times. For a ratio it goes by the smaller
// part, since a hit ratio that falls from 99% to 97% triples the misses.
func usualNoise(level float64, unit metric.Unit) float64 {
	const share, leastForRatio, mostForRatio = 0.15, 0.001, 0.02
	if unit == metric.Ratio {
		return min(max(2*share*min(level, 1-level), leastForRatio), mostForRatio)
	}
	return share * level
}

// jitter is the median move of the incident from one point to the next, which a spike does not change. Few points cannot show it.
func jitter(points []Point) float64 {
	const enough = 20
	if len(points) < enough {
		return 0
	}
	moves := make([]float64, len(points)-1)
	for i := range moves {
		moves[i] = math.Abs(points[i+1].Incident - points[i].Incident)
	}
	slices.Sort(moves)
	return moves[len(moves)/2]
}

func worst(points []Point, lowIsBad bool, of func(Point) float64) Point {
	found := Point{Incident: math.NaN(), Run: math.NaN()}
	for i, p := range points {
		if i == 0 || lowIsBad && of(p) < of(found) || !lowIsBad && of(p) > of(found) {
			found = p
		}
	}
	return found
}
