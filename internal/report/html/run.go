package html

import (
	"io"
	"slices"

	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/results"
)

type runBody struct {
	*report.View
	Doubts, Notes []string
	Findings      []finding
	StaleWrites   []*staleWrite
	Leaks         *leakTable
	Reads, Misses []hotKey
}

// Report writes a run's report.html. The same recording and bounds give the same bytes.
func Report(w io.Writer, v *report.View) error { return TrialReport(w, v, "") }

// TrialReport is Report with a link to the page of the search that made the run.
func TrialReport(w io.Writer, v *report.View, search string) error {
	rec, setting := v.Recording, v.Setting
	if !rec.Plan.Started.IsZero() {
		setting += rec.Plan.Started.UTC().Format(" · 2006-01-02 15:04:05 UTC")
	}
	g := newGrid(v)
	p := g.plot()
	p.Charts, p.Faults = chartsOf(v, g), faultsOf(v)
	body := runBody{
		View: v, Doubts: shortened(v.Judgement.Doubts), Notes: shortened(v.Judgement.Notes),
		Findings: findingsOf(v, &p), StaleWrites: staleWritesOf(v), Leaks: leaksOf(rec),
		Reads:  hottest(rec, func(h results.HotKeys) []results.KeyCount { return h.Reads }),
		Misses: hottest(rec, func(h results.HotKeys) []results.KeyCount { return h.Misses }),
	}
	return document[runBody]{
		Kind: "run", Title: v.Title, Headline: v.Tally, Setting: setting, Search: search,
		Verdict: v.Judgement.Verdict, Simulated: rec.Plan.Simulated, Plot: p, Body: body,
	}.write(w)
}

func shortened(list []string) []string {
	const maxListed = 50
	if len(list) <= maxListed {
		return list
	}
	return append(slices.Clone(list[:maxListed]), "and more, in summary.json")
}
