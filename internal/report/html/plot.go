package html

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/results"
)

// plot is the data of a page's charts, as the script reads it. They share one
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
	// Overview leads to a run's findings, where the screen has no room for them beside the charts.
	Overview []link `json:"-"`
}

// within moves a time from before or after the load to the nearer end of the timeline.
func (p plot) within(at time.Duration) float64 { return min(max(at.Seconds(), 0), p.End) }

func duration(seconds float64) time.Duration {
	return time.Duration(math.Round(seconds * float64(time.Second)))
}

func timeSpan(from, to time.Duration) string {
	return report.TimeSpan(&results.Span{From: from, To: to})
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
	// findings has the numbers of those that broke a bound on this chart.
	findings []int
}

const (
	endlessGlyph = "▲"
	holeGlyph    = "○"
)

// Glyphs explains the signs that the chart has in place of values.
func (c *chart) Glyphs() (glyphs []string) {
	if slices.ContainsFunc(c.Lines, func(l line) bool { return len(l.Endless) > 0 }) {
		glyphs = append(glyphs, endlessGlyph+" no reply")
	}
	if slices.ContainsFunc(c.Lines, func(l line) bool { return len(l.Holes) > 0 }) {
		glyphs = append(glyphs, holeGlyph+" samples missing")
	}
	return glyphs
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

// Class names the line's colour and dash in the style sheet.
// Past the sixth style the two are paired anew, so that a search's many variants all differ.
func (l line) Class() string {
	return fmt.Sprintf("line%d dash%d", l.Style%maxLines, (l.Style+l.Style/maxLines)%maxLines)
}

// limit is one side of a bound. Without Spans it crosses the whole chart.
type limit struct {
	Label   string             `json:"label"`
	Value   float64            `json:"value"`
	Floor   bool               `json:"floor,omitempty"`
	Spans   [][2]float64       `json:"spans,omitempty"`
	Verdict assertions.Verdict `json:"verdict,omitempty"`
	// Line names the line that it bounds, and is hidden with. So does a breach's.
	Line string `json:"line,omitempty"`
}

type breach struct {
	X     float64 `json:"x"`
	Y     float64 `json:"y"`
	Label string  `json:"label,omitempty"`
	Line  string  `json:"line,omitempty"`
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

func isFinite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }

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
		if !isFinite(value) {
			text = append(text, "null"...)
		} else {
			text = strconv.AppendFloat(text, value, 'g', 6, 64)
		}
	}
	return append(text, ']'), nil
}
