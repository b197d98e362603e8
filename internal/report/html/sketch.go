package html

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report"
)

// sketch is a chart as plain SVG, for paper and for a browser without scripts.
type sketch struct {
	Title   string
	Areas   []area
	Strokes []stroke
	Paths   []path
	Labels  []label

	x, y scale
	// levels has the places of the bounds' labels.
	levels []label
}

// share is a part of a picture's width or height, from its left or top. So a picture fits any screen.
type share float64

func (s share) String() string { return fmt.Sprintf("%.4g%%", math.Round(1e4*float64(s))/100) }

type area struct {
	Class               string
	X, Y, Width, Height share
}

type stroke struct {
	Class          string
	X1, Y1, X2, Y2 share
}

// path is a line in a box of 1000 by 1000.
type path struct{ Class, D string }

type label struct {
	Class, Text, Anchor string
	X, Y                share
	// DX and DY are in pixels.
	DX, DY int
}

// scale maps the values from low to high onto an axis.
type scale struct {
	low, high float64
	log       bool
}

// at puts a value beyond either end on that end.
func (s scale) at(value float64) share {
	value = min(max(value, s.low), s.high)
	if s.log {
		return share(math.Log(value/s.low) / math.Log(s.high/s.low))
	}
	return share((value - s.low) / max(s.high-s.low, 1e-12))
}

// ticks gives at most n+1 round values.
func (s scale) ticks(n float64) (ticks []float64) {
	if s.log {
		from, to := math.Ceil(math.Log10(s.low)), math.Log10(s.high)
		for power := from; power <= to; power += max(1, math.Ceil((to-from)/n)) {
			ticks = append(ticks, math.Pow(10, power))
		}
		return ticks
	}
	step := roundUp((s.high - s.low) / n)
	for i := range int(n) + 1 {
		tick := (math.Ceil(s.low/step) + float64(i)) * step
		if tick <= s.high+step/1000 {
			ticks = append(ticks, tick)
		}
	}
	return ticks
}

// roundUp gives the next 1, 2 or 5 times a power of ten.
func roundUp(n float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(max(n, 1e-12))))
	for _, factor := range []float64{1, 2, 5} {
		if n <= factor*power {
			return factor * power
		}
	}
	return 10 * power
}

// Sketch draws one of the plot's charts.
func (p plot) Sketch(c *chart) *sketch {
	s := &sketch{Title: c.Title, x: p.xScale(), y: c.yScale()}
	s.drawAxes(p, c.Unit)
	s.drawFaults(p.Faults)
	for _, b := range c.Bands {
		s.shade("band", b.From, b.To, s.height(b.High), s.height(b.Low))
	}
	for _, l := range c.Lines {
		s.drawLine(p, l)
	}
	for _, l := range c.Limits {
		s.drawLimit(l)
	}
	for _, b := range c.Breaches {
		s.Labels = append(s.Labels, label{Class: "fail", Text: "✕", Anchor: "middle", X: s.x.at(b.X), Y: s.height(b.Y), DY: 4})
	}
	for i, m := range c.Moments {
		s.shade("moment", m.From, m.To, 0, 1)
		s.Strokes = append(s.Strokes, stroke{"flag", s.x.at(m.From), 1.03, max(s.x.at(m.To), s.x.at(m.From)+0.005), 1.03})
		s.write("fail", m.Label, m.From, 0, 12+12*(i%3))
	}
	return s
}

func (p plot) xScale() scale {
	switch {
	case len(p.Scales) > 0:
		return scale{high: 1.05 * slices.Max(p.Scales)}
	case len(p.Runs) > 0:
		return scale{low: -0.5, high: float64(len(p.Runs)) - 0.5}
	}
	return scale{high: p.End}
}

// span is the part of the x axis that a point covers. Only on a timeline has it a width.
func (p plot) span(point, of int) (from, to float64) {
	switch {
	case len(p.Scales) > 0:
		return p.Scales[point], p.Scales[point]
	case len(p.Runs) > 0:
		return float64(point), float64(point)
	case point == of-1:
		return float64(point) * p.Step, p.End
	}
	return float64(point) * p.Step, float64(point+1) * p.Step
}

// tickName is empty where nothing is to be named, as between two runs.
func (p plot) tickName(x float64) string {
	switch {
	case len(p.Scales) > 0:
		return units.Number(x) + "×"
	case len(p.Runs) == 0:
		return units.Moment(duration(x))
	case x != math.Trunc(x) || x < 0 || int(x) >= len(p.Runs):
		return ""
	}
	return fmt.Sprintf("%.12s", p.Runs[int(x)].Name)
}

func (c *chart) yScale() scale {
	var all []float64
	for _, l := range c.Lines {
		all = append(all, l.Values...)
	}
	for _, l := range c.Limits {
		all = append(all, l.Value)
	}
	for _, b := range c.Breaches {
		all = append(all, b.Y)
	}
	for _, b := range c.Bands {
		all = append(all, b.High)
	}
	all = slices.DeleteFunc(all, func(v float64) bool { return !isFinite(v) || v == 0 || c.Log && v < 1e-6 })
	switch {
	case len(all) == 0:
		return scale{high: 1}
	case c.Log:
		return scale{0.6 * math.Pow(10, math.Floor(math.Log10(slices.Min(all)))), 3 * slices.Max(all), true}
	}
	return scale{low: min(0, slices.Min(all)), high: max(0, 1.1*slices.Max(all))}
}

func (s *sketch) height(value float64) share { return 1 - s.y.at(value) }

func (s *sketch) shade(class string, from, to float64, top, bottom share) {
	s.Areas = append(s.Areas, area{class, s.x.at(from), top, max(0, s.x.at(to)-s.x.at(from)), max(0, bottom-top)})
}

// write puts a label to the right of x, or to its left near the end of the axis.
func (s *sketch) write(class, text string, x float64, y share, dy int) {
	l := label{Class: class, Text: fmt.Sprintf("%.32s", text), Anchor: "start", X: s.x.at(x), Y: y, DX: 4, DY: dy}
	if l.X > 0.7 {
		l.Anchor, l.DX = "end", -4
	}
	s.Labels = append(s.Labels, l)
}

func (s *sketch) drawAxes(p plot, unit assertions.Unit) {
	for _, value := range s.y.ticks(4) {
		y := s.height(value)
		s.Strokes = append(s.Strokes, stroke{"grid", 0, y, 1, y})
		s.Labels = append(s.Labels, label{Text: unit.Format(value), Anchor: "end", Y: y, DX: -6, DY: 4})
	}
	for _, x := range s.x.ticks(5) {
		s.Labels = append(s.Labels, label{Text: p.tickName(x), Anchor: "middle", X: s.x.at(x), Y: 1, DY: 19})
	}
}

// drawFaults names a fault only if the one before it is far enough away for both names to be read.
func (s *sketch) drawFaults(faults []fault) {
	named := share(-1)
	for _, f := range faults {
		x := s.x.at(f.From)
		s.shade("fault", f.From, f.To, 0, 1)
		s.shade("recovery", f.To, f.Recovered, 0, 1)
		s.Strokes = append(s.Strokes, stroke{"onset", x, -0.1, x, 1})
		if x-named > 0.12 {
			s.write("", f.Name, f.From, 0, -4)
			named = x
		}
	}
}

func (s *sketch) drawLimit(l limit) {
	spans, y := l.Spans, s.height(l.Value)
	if len(spans) == 0 {
		spans = [][2]float64{{s.x.low, s.x.high}}
	}
	for _, span := range spans {
		s.Strokes = append(s.Strokes, stroke{"level " + string(l.Verdict), s.x.at(span[0]), y, s.x.at(span[1]), y})
	}
	text, dy := l.Label, -4
	if l.Verdict != "" {
		text = report.Sign(l.Verdict) + " " + text
	}
	if l.Floor {
		dy = 13
	}
	// A label moves away from its level until it is clear of those of other bounds.
	at := s.x.at(spans[0][0])
	for _, other := range s.levels {
		if math.Abs(float64(other.X-at)) < 0.3 && math.Abs(100*float64(other.Y-y)+float64(other.DY-dy)) < 12 {
			dy += int(math.Copysign(13, float64(dy)))
		}
	}
	s.levels = append(s.levels, label{X: at, Y: y, DY: dy})
	s.write(string(l.Verdict), text, spans[0][0], y, dy)
}

// drawLine gathers the points of a long line into columns. Each runs from its least to its greatest value, so no spike is lost.
func (s *sketch) drawLine(p plot, l line) {
	const maxColumns = 300
	var d strings.Builder
	count := len(l.Values)
	perColumn := max(1, (count+maxColumns-1)/maxColumns)
	pen := 'M'
	for first := 0; first < count; first += perColumn {
		last := min(first+perColumn, count) - 1
		known := slices.DeleteFunc(slices.Clone(l.Values[first:last+1]), func(v float64) bool { return !isFinite(v) })
		if len(known) == 0 {
			if p.Step > 0 {
				pen = 'M'
			}
			continue
		}
		from, _ := p.span(first, count)
		_, to := p.span(last, count)
		fmt.Fprintf(&d, "%c%.0f %.0f", pen, 1000*s.x.at(from), 1000*s.height(known[0]))
		if slices.Min(known) != slices.Max(known) {
			fmt.Fprintf(&d, "V%.0f %.0f %.0f", 1000*s.height(slices.Min(known)), 1000*s.height(slices.Max(known)), 1000*s.height(known[len(known)-1]))
		}
		fmt.Fprintf(&d, "H%.0f", max(1000*s.x.at(to), 1000*s.x.at(from)+2))
		pen = 'L'
	}
	s.Paths = append(s.Paths, path{l.Class(), d.String()})
	s.drawGlyphs(p, count, l.Endless, endlessGlyph, 0.08)
	s.drawGlyphs(p, count, l.Holes, holeGlyph, 0.97)
}

func (s *sketch) drawGlyphs(p plot, count int, points []int, glyph string, y share) {
	drawn := share(-1)
	for _, point := range points {
		from, to := p.span(point, count)
		x := s.x.at((from + to) / 2)
		if math.Abs(float64(x-drawn)) > 0.02 {
			s.Labels = append(s.Labels, label{Text: glyph, Anchor: "middle", X: x, Y: y})
			drawn = x
		}
	}
}
