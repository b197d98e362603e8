// Package overlay lays an incident's own figures over a run's, and measures how close they are. It is pure.
//
// The run is measured as the dashboard measured the incident: at the same moments, over the same window.
package overlay

import (
	"cmp"
	"math"
	"time"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile/incident"
	"github.com/cachedrill/cachedrill/results"
)

// Line is one figure of the incident and of the run.
type Line struct {
	Metric     *metric.Metric
	Percentile float64
	// Scale is what the incident's values were multiplied by: the run's scale for a rate, and otherwise 1.
	Scale float64
	// Step is the time from one point to the next, and Window the time that one was measured over, both in the run.
	Step, Window time.Duration
	Points       []Point
	Score
}

// Point is a moment of the run. A figure is NaN where there is none, and Run is +Inf for a latency that fell on a request without a reply.
type Point struct {
	At            time.Duration
	Incident, Run float64
}

// minStep is the finest step that is compared. Under a compressed time, a finer one would hold too few requests.
const minStep = time.Second

// Compare returns a line for each figure of the recording's incident, or nil if it has none.
func Compare(rec *results.Recording) []Line {
	in := rec.Plan.Incident
	if in == nil || incident.Check(in) != nil {
		return nil
	}
	lines := make([]Line, len(in.Lines))
	for i, own := range in.Lines {
		lines[i] = compareLine(rec, own, in.Compress)
	}
	return lines
}

func compareLine(rec *results.Recording, own results.IncidentLine, compress float64) Line {
	inRun := func(d time.Duration) time.Duration { return time.Duration(float64(d) / compress) }
	line := Line{Metric: incident.Figure(own.Metric), Percentile: own.Percentile, Scale: 1, Step: inRun(own.Step), Window: inRun(own.Window)}
	if line.Metric.Units[0] == metric.PerSecond {
		line.Scale = cmp.Or(rec.Plan.Scale, 1)
	}
	measure, end := measurer(rec, line.Metric, own.Percentile), metric.LoadEnd(rec)
	for i, value := range own.Values {
		p := Point{At: inRun(own.First + time.Duration(i)*own.Step), Incident: math.NaN(), Run: math.NaN()}
		if value != nil {
			p.Incident = *value * line.Scale
		}
		if measure != nil && p.At < end {
			p.Run = measure(wholeTicks(p.At, line.Window, rec.Plan.Tick, end))
		}
		line.Points = append(line.Points, p)
	}
	line.coarsen(int((minStep + line.Step - 1) / line.Step))
	line.Score = score(line.Points, line.Metric)
	if measure == nil {
		line.Obstacle = NotMeasured
	}
	return line
}

// wholeTicks returns the ticks nearest to a window around a moment, as far as the run goes. There is at least one.
func wholeTicks(middle, window, tick, end time.Duration) results.Span {
	span := results.Span{From: max(middle-window/2, 0).Round(tick), To: min((middle + window/2).Round(tick), end)}
	if span.To <= span.From {
		span.From = middle.Truncate(tick)
		span.To = min(span.From+tick, end)
	}
	return span
}

// coarsen replaces each n points with their mean, on both sides alike.
func (l *Line) coarsen(n int) {
	if n == 1 {
		return
	}
	var coarse []Point
	for from := 0; from < len(l.Points); from += n {
		var own, run, ownWithRun mean
		for _, p := range l.Points[from:min(from+n, len(l.Points))] {
			own.add(p.Incident)
			if !math.IsNaN(p.Incident + p.Run) {
				run.add(p.Run)
				ownWithRun.add(p.Incident)
			}
		}
		if run.count > 0 {
			own = ownWithRun
		}
		coarse = append(coarse, Point{l.Points[from].At + l.Step*time.Duration(n-1)/2, own.value(), run.value()})
	}
	l.Points, l.Window, l.Step = coarse, l.Window+l.Step*time.Duration(n-1), l.Step*time.Duration(n)
}

// At returns the point that stands for a moment of the run, which has no figures if there is none.
func (l *Line) At(at time.Duration) Point {
	since := at - l.Points[0].At + l.Step/2
	if since < 0 || int(since/l.Step) >= len(l.Points) {
		return Point{at, math.NaN(), math.NaN()}
	}
	return l.Points[since/l.Step]
}

// mean leaves out NaN, and is NaN if nothing else was added.
type mean struct{ sum, count float64 }

func (m *mean) add(value float64) {
	if !math.IsNaN(value) {
		m.sum, m.count = m.sum+value, m.count+1
	}
}

func (m *mean) value() float64 { return m.sum / m.count }
