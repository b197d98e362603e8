package capacity

import (
	"io"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report/html"
	"github.com/cachedrill/cachedrill/internal/report/saved"
)

func (r *Report) writeHTML(w io.Writer) error {
	s := html.Search{
		Title: r.title(), Headline: "headroom: " + r.asFactor(),
		Stopped: r.Stopped, Doubt: r.Doubt, Verdict: r.Verdict, Simulated: r.Simulated, Command: r.Command,
	}
	if r.restsOnCopies(r.Answer) {
		s.Headline = "headroom: not known beyond 1×"
	}
	if len(r.Variants) > 1 {
		s.Headline = "least " + s.Headline
	}
	if r.Resource != nil {
		s.Headline += " · runs out: " + r.resourceText()
	}
	if r.Settings.Need == 0 && r.Verdict == assertions.Pass { // nothing was asked of the system, so it passed nothing
		s.Word = "limit found"
		if r.AtLeast {
			s.Word = "no limit seen"
		}
	}
	for _, v := range r.Variants {
		s.Variants = append(s.Variants, html.Variant{
			Name: v.name(), Headroom: v.asFactor(), Facts: r.facts(v), Tables: v.planTables(r.margin()), Trials: v.onPage(v.Trials), Curve: v.onPage(v.Curve),
		})
	}
	return html.Capacity(w, s)
}

func (v Variant) onPage(trials []Trial) (shown []html.Trial) {
	for _, t := range trials {
		shown = append(shown, html.Trial{
			Scale: t.Scale, Seed: t.Seed, Verdict: t.Verdict, Purpose: t.step(), Peak: units.Rate(t.PeakRate), Detail: v.detail(t),
			Report: t.Dir + "/" + saved.HTMLFile, Bounds: t.Bounds, P50: t.P50, P99: t.P99, Uses: t.Resources.Uses,
		})
	}
	return shown
}

func (a Answer) asFactor() string {
	scale, peak := a.headroom()
	if peak == "" {
		return scale
	}
	return scale + "×"
}
