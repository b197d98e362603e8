package drift

import (
	"math"
	"slices"
)

// Shift is a move from one level to another.
type Shift struct {
	// First is the index of the first value that left the old level, and Last that
	// of the first at the new one. They are equal for a step, and apart for a drift.
	First, Last int
	From, To    float64
}

// Level is the median of the values from index From up to To.
type Level struct {
	From, To int
	Value    float64
}

// Series is what was found in one series.
type Series struct {
	Shifts []Shift
	// Early is the level before the first shift and Recent the one since the last.
	// Without a shift they are those of the first and the last third.
	Early, Recent Level

	// The series is fitted on a scale that is logarithmic above unit, where noise is the same at any level, and allows for zeros.
	unit, noise float64
}

// Noise is the standard deviation of ordinary values around a level.
func (s Series) Noise(level float64) float64 { return s.noise * math.Hypot(level, s.unit) }

// Uncertainty is the standard error of the difference between Recent and Early.
func (s Series) Uncertainty() float64 {
	const ofMedian = 1.25 // times that of a mean
	part := func(l Level) float64 { return ofMedian * s.Noise(l.Value) / math.Sqrt(float64(l.To-l.From)) }
	return math.Hypot(part(s.Early), part(s.Recent))
}

// Apart reports whether two levels differ by enough to speak of: twice the noise, and 2%.
// Less than that comes and goes with the machine, and a latency is recorded only to 1%.
func (s Series) Apart(a, b float64) bool {
	return math.Abs(s.scaled(a)-s.scaled(b)) > max(2*s.noise, 0.02)
}

func (s Series) scaled(value float64) float64 { return math.Asinh(value / s.unit) }

// Analyse looks at series that are watched together, and shares the allowed false alarms
// among those that vary. Each is in order of time, and has at least one value.
func Analyse(all [][]float64) []Series {
	varying := 0
	for _, values := range all {
		if slices.Min(values) < slices.Max(values) {
			varying++
		}
	}
	found := make([]Series, len(all))
	for i, values := range all {
		found[i] = analyse(values, max(varying, 1))
	}
	return found
}

func analyse(values []float64, among int) Series {
	s, n := Series{unit: unitOf(values)}, len(values)
	scaled := make([]float64, n)
	for i, v := range values {
		scaled[i] = s.scaled(v)
	}
	s.noise = noiseOf(scaled)
	s.Shifts = s.measured(values, segmenter{values, scaled, s.noise, among}.split(0, n))

	early, recent := n/3, n-n/3
	if len(s.Shifts) > 0 {
		early, recent = s.Shifts[0].First, s.Shifts[len(s.Shifts)-1].Last
	}
	least := min(MinLevel, (n+1)/2)
	s.Early, s.Recent = levelOf(values, 0, max(early, least)), levelOf(values, min(recent, n-least), n)
	return s
}

func levelOf(values []float64, from, to int) Level {
	return Level{from, to, quantile(values[from:to], 0.5)}
}

func quantile(values []float64, q float64) float64 {
	return quantileOfSorted(slices.Sorted(slices.Values(values)), q)
}

func quantileOfSorted(sorted []float64, q float64) float64 {
	at, part := math.Modf(q * float64(len(sorted)-1))
	low, high := sorted[int(at)], sorted[min(int(at)+1, len(sorted)-1)]
	return low + part*(high-low)
}

// unitOf is a tenth of the size of a usual value that is not zero.
func unitOf(values []float64) float64 {
	var sizes []float64
	for _, v := range values {
		if v != 0 {
			sizes = append(sizes, math.Abs(v))
		}
	}
	if len(sizes) == 0 {
		return 1
	}
	return quantile(sizes, 0.5) / 10
}

// noiseOf goes by the steps from each value to the next, which a shift, a drift and a few odd values hardly change.
func noiseOf(values []float64) float64 {
	if len(values) < 3 {
		return 0
	}
	steps := make([]float64, len(values)-1)
	for i := range steps {
		steps[i] = values[i+1] - values[i]
	}
	usual := quantile(steps, 0.5)
	for i := range steps {
		steps[i] = math.Abs(steps[i] - usual)
	}
	// Of normal noise, two thirds of the steps are within 0.967·√2 standard deviations.
	return quantile(steps, 2.0/3) / (0.967 * math.Sqrt2)
}

// measured gives each shift the levels beside it, drops those that are too small, and joins the parts of one drift.
func (s Series) measured(values []float64, shifts []Shift) (kept []Shift) {
	const least = 3
	for i, shift := range shifts {
		from, to := 0, len(values)
		if i > 0 {
			from = shifts[i-1].Last
		}
		if i+1 < len(shifts) {
			to = shifts[i+1].First
		}
		shift.From = levelOf(values, from, min(max(shift.First, from+least), len(values))).Value
		shift.To = levelOf(values, max(min(shift.Last, to-least), 0), to).Value
		switch last := len(kept) - 1; {
		case !s.Apart(shift.From, shift.To):
		case last >= 0 && kept[last].goesOnIn(shift):
			kept[last].Last, kept[last].To = shift.Last, shift.To
		default:
			kept = append(kept, shift)
		}
	}
	return kept
}

func (s Shift) goesOnIn(next Shift) bool {
	return s.First < s.Last && next.First < next.Last && next.First-s.Last < MinValues && (s.To > s.From) == (next.To > next.From)
}

// segmenter does binary segmentation: it finds the main shift in a stretch, and then looks on either side of it.
type segmenter struct {
	values, scaled []float64
	noise          float64
	among          int
}

func (g segmenter) split(from, to int) []Shift {
	if !shifted(g.values[from:to], g.among) {
		return nil
	}
	clean := withoutOddValues(g.scaled[from:to], g.noise)
	first, found := sharpestStep(clean, g.noise)
	last := first
	if !found {
		first, last = bestFit(clean, g.noise)
	}
	shift := Shift{First: from + first, Last: from + last}
	return slices.Concat(g.split(from, shift.First), []Shift{shift}, g.split(shift.Last, to))
}

// withoutOddValues is a Hampel filter: a value far from the median of its neighbours gives way to that.
func withoutOddValues(values []float64, noise float64) []float64 {
	clean := slices.Clone(values)
	for i, v := range values {
		from := max(0, min(i-MinLevel/2, len(values)-MinLevel))
		usual := quantile(values[from:min(from+MinLevel, len(values))], 0.5)
		if math.Abs(v-usual) > max(4*noise, 0.1) {
			clean[i] = usual
		}
	}
	return clean
}

// sharpestStep finds the widest clear gap between five values and the next five. A fit would take two such steps for one drift.
func sharpestStep(values []float64, noise float64) (at int, found bool) {
	widest := max(3*noise, 0.05)
	for i := MinLevel; i+MinLevel <= len(values); i++ {
		before, after := values[i-MinLevel:i], values[i:i+MinLevel]
		gap := max(slices.Min(after)-slices.Max(before), slices.Min(before)-slices.Max(after))
		// In a steep drift there is a gap after every value, but a wider spread on either side.
		spread := max(slices.Max(before)-slices.Min(before), slices.Max(after)-slices.Min(after))
		if gap > max(widest, 2*spread) {
			widest, at, found = gap, i, true
		}
	}
	return at, found
}

// bestFit fits a level, a straight move and another level by least squares, and returns the move's First and Last.
func bestFit(values []float64, noise float64) (first, last int) {
	n := len(values)
	// With these running sums of the centred values, each candidate costs the same whatever its length.
	sum, weighted := make([]float64, n+1), make([]float64, n+1)
	mean := 0.0
	for _, v := range values {
		mean += v / float64(n)
	}
	for i, v := range values {
		sum[i+1], weighted[i+1] = sum[i]+v-mean, weighted[i]+float64(i)*(v-mean)
	}
	// explained is the variance that a shape accounts for which is 0 before a, and climbs evenly to 1 at b.
	explained := func(a, b int) float64 {
		steps, after := float64(b-a+1), float64(n-b)
		total := (steps-1)/2 + after
		squares := (steps-1)*(2*steps-1)/(6*steps) + after
		product := (weighted[b]-weighted[a]-float64(a-1)*(sum[b]-sum[a]))/steps + sum[n] - sum[b]
		return product * product / (squares - total*total/float64(n))
	}
	// A drift has one more number to choose than a step, and must explain that much more.
	penalty := 2 * math.Log(float64(n)) * noise * noise
	stride := 1 + n/1000
	best := math.Inf(-1)
	for a := 1; a < n; a++ {
		for b := a; b < n; b += stride {
			score := explained(a, b)
			if b > a {
				score -= penalty
			}
			if score > best {
				best, first, last = score, a, b
			}
		}
	}
	return first, last
}
