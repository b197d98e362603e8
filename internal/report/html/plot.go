package html

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/results"
)

// plot is the data of a page's charts, as charts.js reads it. They share one
// x axis: seconds in points of Step up to End, the Scales of a search, or a series of Runs.
type plot struct {
	Step   float64   `json:"step,omitempty"`
	End    float64   `json:"end,omitempty"`
	Scales []float64 `json:"scales,omitempty"`
	// Runs names each point, oldest first. The first is at x = 0, the next at 1.
	Runs   []runLabel `json:"runs,omitempty"`
	Faults []fault    `json:"faults,omitempty"`
	Charts []*chart   `json:"charts"`
	// Note says what a point stands for.
	Note string `json:"-"`
}

// runLabel has a short name for the axis, and what else a tooltip says of the run.
type runLabel struct {
	Name   string `json:"name"`
	Detail string `json:"detail,omitempty"`
}

type chart struct {
	Title  string          `json:"title"`
	Unit   assertions.Unit `json:"unit"`
	Log    bool            `json:"log,omitempty"`
	Lines  []line          `json:"lines"`
	Limits []limit         `json:"limits,omitempty"`
	// Breaches are where broken bounds were at their worst.
	Breaches []breach `json:"breaches,omitempty"`
	Bands    []band   `json:"bands,omitempty"`
	Moments  []moment `json:"moments,omitempty"`
	// Note is a sentence under the title, and Verdict a badge beside it. Either may be empty.
	Note    string             `json:"-"`
	Verdict assertions.Verdict `json:"-"`

	// latest names the line that was last drawn or found, so that addBound knows which line a bound is for.
	latest string
}

type line struct {
	Name string `json:"name"`
	// Style picks a colour together with a dash.
	Style  int    `json:"look"`
	Values values `json:"values"`
	// Endless lists the points that have no finite value, because the request at that percentile got no reply.
	Endless []int `json:"endless,omitempty"`
	// Holes lists the points in which samples are missing.
	Holes []int `json:"holes,omitempty"`
}

// limit is one side of a bound. Without Spans it crosses the whole chart.
type limit struct {
	Label   string             `json:"label"`
	Value   float64            `json:"value"`
	Floor   bool               `json:"floor,omitempty"`
	Spans   [][2]float64       `json:"spans,omitempty"`
	Verdict assertions.Verdict `json:"verdict,omitempty"`

	line string
}

type breach struct {
	X     float64 `json:"x"`
	Y     float64 `json:"y"`
	Label string  `json:"label,omitempty"`
}

// band shades the values from Low to High between two places on the x axis, as for a figure's noise.
type band struct {
	From float64 `json:"from"`
	To   float64 `json:"to"`
	Low  float64 `json:"low"`
	High float64 `json:"high"`
}

// moment flags a part of the x axis. If it has an ID, a link to "#ID" leads there.
type moment struct {
	ID    string  `json:"id,omitempty"`
	Label string  `json:"label"`
	From  float64 `json:"from"`
	To    float64 `json:"to"`
}

// fault was in force from From to To, and recovering from then to Recovered.
type fault struct {
	Name      string  `json:"name"`
	From      float64 `json:"from"`
	To        float64 `json:"to"`
	Recovered float64 `json:"recovered"`
}

// values has NaN where nothing was measured.
type values []float64

func noValues(n int) values {
	v := make(values, n)
	for i := range v {
		v[i] = math.NaN()
	}
	return v
}

// keepWorst puts value at i, unless a worse one is there.
func (v values) keepWorst(i int, value float64, lowIsBad bool) {
	if math.IsNaN(v[i]) || lowIsBad && value < v[i] || !lowIsBad && value > v[i] {
		v[i] = value
	}
}

// MarshalJSON writes six digits, and null for a gap.
func (v values) MarshalJSON() ([]byte, error) {
	text := []byte{'['}
	for i, value := range v {
		if i > 0 {
			text = append(text, ',')
		}
		if math.IsNaN(value) || math.IsInf(value, 0) {
			text = append(text, "null"...)
		} else {
			text = strconv.AppendFloat(text, value, 'g', 6, 64)
		}
	}
	return append(text, ']'), nil
}

// maxPoints gives each second of an hour a point.
const maxPoints = 3600

// grid cuts time into the intervals in which figures are measured, and gathers those into points.
type grid struct {
	width, end time.Duration
	perPoint   int
}

// newGrid measures by the second, or as finely as the finest bound does.
func newGrid(runs ...*report.View) grid {
	const maxIntervals = 200_000
	var end time.Duration
	for _, run := range runs {
		end = max(end, run.End.At)
	}
	width, tick := time.Second, time.Duration(1)
	if end < 10*time.Second {
		width = time.Second / 2
	}
	for _, run := range runs {
		tick = commonMultiple(tick, max(run.Recording.Plan.Tick, 1))
		for _, result := range run.Judgement.Results {
			if every := result.Assertion.Every; every > 0 {
				width = min(width, every)
			}
		}
	}
	width = max(width, end/maxIntervals)
	g := grid{width: (width + tick - 1).Truncate(tick), end: end}
	g.perPoint = (g.intervals() + maxPoints - 1) / maxPoints
	return g
}

func commonMultiple(a, b time.Duration) time.Duration {
	divisor := a
	for rest := b; rest != 0; {
		divisor, rest = rest, divisor%rest
	}
	return max(a/divisor*b, a, b)
}

func (g grid) intervals() int { return max(1, int(g.end/g.width)) }
func (g grid) points() int    { return (g.intervals() + g.perPoint - 1) / g.perPoint }

func (g grid) plot() plot {
	step := g.width * time.Duration(g.perPoint)
	p := plot{Step: step.Seconds(), End: g.end.Seconds(), Note: "Each step is " + units.Duration(step) + "."}
	if g.perPoint > 1 {
		p.Note = fmt.Sprintf("Each step is the worst %s in %s.", units.Duration(g.width), units.Duration(step))
	}
	return p
}

// sampler measures one interval. The value is NaN if there was nothing to measure and +Inf
// if the request at a percentile got no reply. Missing is set if a reading should be there and is not.
type sampler func(results.Span) (value float64, missing bool)

// trace measures every interval up to until, in order; a remainder joins the last one.
// A point keeps its worst interval, and says if one was missing, so that no spike or gap vanishes.
func (g grid) trace(name string, until time.Duration, lowIsBad bool, measure sampler) line {
	l := line{Name: report.Sanitize(name), Values: noValues(g.points())}
	count := max(1, int(until/g.width))
	for i := 0; i < count && until > 0; i++ {
		span := results.Span{From: time.Duration(i) * g.width, To: time.Duration(i+1) * g.width}
		if i == count-1 {
			span.To = until
		}
		value, missing := measure(span)
		switch point := i / g.perPoint; {
		case missing:
			l.Holes = append(l.Holes, point)
		case math.IsInf(value, 1):
			l.Endless = append(l.Endless, point)
		case !math.IsNaN(value):
			l.Values.keepWorst(point, value, lowIsBad)
		}
	}
	l.Holes, l.Endless = slices.Compact(l.Holes), slices.Compact(l.Endless)
	return l
}
