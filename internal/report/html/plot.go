package html

import (
	"math"
	"strconv"

	"github.com/cachedrill/cachedrill/assertions"
)

// plot is the data of a page's charts, as charts.js reads it. They share one
// x axis: seconds in points of Step up to End, or else the Scales of a search.
type plot struct {
	Step   float64   `json:"step,omitempty"`
	End    float64   `json:"end,omitempty"`
	Scales []float64 `json:"scales,omitempty"`
	Faults []fault   `json:"faults,omitempty"`
	Charts []*chart  `json:"charts"`
	// Note says what a point stands for.
	Note string `json:"-"`
}

type chart struct {
	Title  string          `json:"title"`
	Unit   assertions.Unit `json:"unit"`
	Log    bool            `json:"log,omitempty"`
	Lines  []line          `json:"lines"`
	Limits []limit         `json:"limits,omitempty"`
	// Breaches are where broken bounds were at their worst.
	Breaches []breach `json:"breaches,omitempty"`

	// latest names the line that was last asked for, which a bound is then on.
	latest string
}

type line struct {
	Name string `json:"name"`
	// Look picks a colour together with a dash.
	Look   int    `json:"look"`
	Values values `json:"values"`
	// Endless lists the points that are above every value, for want of a reply.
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
