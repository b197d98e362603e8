package html

import (
	"fmt"
	"io"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/report"
)

// Trend writes each figure over many runs, with its noise and its shifts.
func Trend(w io.Writer, t report.Trend) error {
	p := plot{Note: "A point is one run, and a band is twice the noise around the early or the recent level."}
	for _, r := range t.Runs {
		p.Runs = append(p.Runs, runLabel{Name: report.Sanitize(r.Name), Detail: report.Sanitize(r.Detail())})
	}
	for i, f := range t.Figures {
		p.Charts = append(p.Charts, trendChart(t, f, i))
	}
	whole := document[report.Trend]{
		Kind: "trend", Title: t.Title(), Headline: t.Headline(), Setting: t.Setting(), Verdict: t.Verdict(), Simulated: t.Simulated, Plot: p, Body: t,
	}
	if t.Margin == nil {
		// Nothing was asked of the trend, so it has no verdict of its own.
		whole.Verdict, whole.Word = assertions.Inconclusive, "not judged"
	}
	return whole.write(w)
}

func trendChart(t report.Trend, f report.TrendFigure, index int) *chart {
	points := noValues(len(f.Values))
	for i, v := range f.Values {
		if v != nil {
			points[i] = *v
		}
	}
	name := report.Sanitize(f.Name)
	c := &chart{Title: name, Unit: f.Unit, Verdict: f.Verdict, Note: f.Change(), Lines: []line{{Name: name, Values: points}}}
	for _, level := range []report.TrendLevel{f.Early, f.Recent} {
		b := band{From: float64(level.First), To: float64(level.Last), Low: level.Value - 2*level.Noise, High: level.Value + 2*level.Noise}
		if level.Value >= 0 {
			b.Low = max(b.Low, 0)
		}
		if f.Unit == assertions.Ratio && level.Value <= 1 {
			b.High = min(b.High, 1)
		}
		c.Bands = append(c.Bands, b)
	}
	for n, s := range f.Shifts {
		c.Moments = append(c.Moments, moment{
			ID: fmt.Sprintf("shift-%d-%d", index, n), Label: report.Sanitize(t.Runs[s.First].Name), From: float64(s.First), To: float64(s.Last),
		})
	}
	return c
}
