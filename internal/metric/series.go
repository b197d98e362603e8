package metric

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/paged"
	"github.com/cachedrill/cachedrill/results"
)

// Series is some of a signal's samples, in order of time.
type Series struct{ results.List[results.Sample] }

// Split sets a signal's failed samples apart. A reading that is not a number has failed.
func Split(rec *results.Recording, signal string) (good, failed Series) {
	samples := rec.SampleLists()[signal]
	problems := paged.Like(samples)
	for sample := range samples.All() {
		if hasFailed(sample) {
			worded := *sample
			worded.Problem = cmp.Or(sample.Problem, "the reading is not a number")
			problems.Add(&worded)
		}
	}
	failed = Series{problems.List()}
	if failed.Len() > 0 {
		samples = paged.Filter(samples, func(s *results.Sample) bool { return !hasFailed(s) })
	}
	return Series{samples}, failed
}

func hasFailed(s *results.Sample) bool {
	sum := s.Value + s.Of
	return s.Problem != "" || math.IsNaN(sum) || math.IsInf(sum, 0)
}

// Last is the latest sample. There must be one.
func (s Series) Last() results.Sample { return s.Item(s.Len() - 1) }

// Within returns the samples in span.
func (s Series) Within(span results.Span) Series { return Series{s.Between(span.From, span.To)} }

// SettleTime is how long after the load's end its last requests are taken to keep the system busy.
const SettleTime = 250 * time.Millisecond

// IsIdle reports whether a sample was taken once the load, which ended at end, had drained.
func IsIdle(s results.Sample, end time.Duration) bool { return s.At-s.Took/2 >= end+SettleTime }

// Idle returns the samples from the first that IsIdle.
func (s Series) Idle(end time.Duration) Series {
	i := s.FirstFrom(end)
	for i < s.Len() && !IsIdle(s.Item(i), end) {
		i++
	}
	return Series{s.Slice(i, s.Len())}
}

// Nearest returns the index of the sample nearest to a moment. There must be one.
func (s Series) Nearest(at time.Duration) int {
	i := s.FirstFrom(at)
	if i == s.Len() || i > 0 && at-s.Item(i-1).At < s.Item(i).At-at {
		return i - 1
	}
	return i
}

// Edges returns the samples nearest the edges of span. It is false unless they are
// two, and each is within half the span's length of its edge.
func (s Series) Edges(span results.Span) (first, last results.Sample, ok bool) {
	if s.Len() == 0 {
		return first, last, false
	}
	first, last = s.Item(s.Nearest(span.From)), s.Item(s.Nearest(span.To))
	return first, last, first.At < last.At && max((first.At-span.From).Abs(), (last.At-span.To).Abs()) <= (span.To-span.From)/2
}

// At estimates a sample at any moment, on a straight line between its neighbours. There must be one.
// It spreads a spike over the time around it, so it serves for causes and never for a verdict.
func (s Series) At(at time.Duration) results.Sample {
	i := s.FirstFrom(at)
	if i == 0 || i == s.Len() {
		edge := s.Item(max(i-1, 0))
		edge.At = at
		return edge
	}
	a, b := s.Item(i-1), s.Item(i)
	mix := func(from, to float64) float64 { return from + float64(at-a.At)/float64(b.At-a.At)*(to-from) }
	mixed := results.Sample{At: at, Value: mix(a.Value, b.Value), Of: mix(a.Of, b.Of), Parts: maps.Clone(b.Parts)}
	for name, total := range b.Parts {
		mixed.Parts[name] = mix(a.Parts[name], total)
	}
	return mixed
}

// Increase is how far a signal's counters rose between pairs of samples.
type Increase struct {
	Value, Of float64
	// ByPart is set if the counter is split, as by node.
	ByPart map[string]float64
	// Spans run from sample to sample, and Measured is their total length.
	Spans    []results.Span
	Measured time.Duration
	// Uncertainty is how much longer or shorter the true time may be, since a reading takes time.
	Uncertainty time.Duration
}

// Add takes in the rise from one sample to a later one.
func (rise *Increase) Add(first, last results.Sample) {
	rise.Value += last.Value - first.Value
	rise.Of += last.Of - first.Of
	for part, total := range last.Parts {
		if rise.ByPart == nil {
			rise.ByPart = map[string]float64{}
		}
		rise.ByPart[part] += total - first.Parts[part]
	}
	rise.Spans = append(rise.Spans, results.Span{From: first.At, To: last.At})
	rise.Measured += last.At - first.At
	rise.Uncertainty += (first.Took + last.Took) / 2
}

// Busiest names the part that rose most, the first by name among equals. It is found anew for each
// interval, since a hot key can move. Value cannot stand in for its rise: two nodes that take turns
// from sample to sample have 50% each, and Value would give 100%.
func (rise *Increase) Busiest() string {
	return slices.MaxFunc(slices.Sorted(maps.Keys(rise.ByPart)), func(a, b string) int { return cmp.Compare(rise.ByPart[a], rise.ByPart[b]) })
}

// Figure is a counter's rate, a ratio's quotient, or the busiest part's share. It is NaN
// if there is nothing to divide by, or if a counter went backwards.
func (rise *Increase) Figure(kind results.SignalKind) float64 {
	count, of := rise.Value, rise.Of
	if kind != results.Ratio {
		of = rise.Measured.Seconds()
	} else if rise.ByPart != nil {
		count = rise.ByPart[rise.Busiest()]
	}
	if of <= 0 || rise.Value < 0 {
		return math.NaN()
	}
	return count / of
}

// Between is the Figure of a counter or a ratio from one sample to a later one.
func Between(kind results.SignalKind, first, last results.Sample) float64 {
	var rise Increase
	rise.Add(first, last)
	return rise.Figure(kind)
}
