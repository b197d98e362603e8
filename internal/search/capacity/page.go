package capacity

import (
	"io"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report/html"
	"github.com/cachedrill/cachedrill/internal/report/saved"
)

func (r *Report) writeHTML(w io.Writer) error {
	s := html.Search{
		Title: "Capacity of " + r.Profile, Headline: "headroom: " + r.times(),
		Stopped: r.Stopped, Verdict: r.Verdict, Simulated: r.Simulated, Command: r.Command,
	}
	if r.Naive {
		s.Title += " (naive)"
	}
	if r.Simulated {
		s.Title += " (SIMULATED)"
	}
	if len(r.Variants) > 1 {
		s.Headline = "least " + s.Headline
	}
	for _, v := range r.Variants {
		variant := html.Variant{Name: v.name(), Headroom: v.times(), Facts: r.facts(v.Answer)}
		for _, t := range v.Trials {
			variant.Trials = append(variant.Trials, t.forPage())
		}
		s.Variants = append(s.Variants, variant)
	}
	return html.Capacity(w, s)
}

func (a Answer) times() string {
	scale, peak := a.headroom()
	if peak == "" {
		return scale
	}
	return scale + "×"
}

func (t Trial) forPage() html.Trial {
	trial := html.Trial{
		Scale: t.Scale, Seed: t.Seed, Verdict: t.Verdict, Purpose: string(t.Purpose),
		Peak: units.Rate(t.PeakRate), Detail: t.detail(), Report: t.Dir + "/" + saved.HTMLFile,
	}
	for _, b := range t.Bounds {
		trial.Bounds = append(trial.Bounds, html.Reading{Bound: b.Bound, Verdict: b.Verdict, Unit: b.Unit, Observed: b.Observed, Min: b.Min, Max: b.Max})
	}
	return trial
}
