package html

import (
	"cmp"
	"io"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/results"
)

const mostLeaks = 100

type runBody struct {
	*report.View
	Doubts, Notes []string
	Windows       []window
	Leaks         []string
	Reads, Misses []hotKey
}

// Run is Report.
func Run(w io.Writer, run report.Run) error { return Report(w, report.NewView(run)) }

// Report writes a run's report.html. The same recording and bounds give the same bytes.
func Report(w io.Writer, v *report.View) error {
	rec, setting := v.Recording, v.Setting
	g := newGrid(v)
	p := g.plot()
	p.Charts, p.Faults = chartsOf(v, g), faultsOf(v)
	if !rec.Plan.Started.IsZero() {
		setting += rec.Plan.Started.UTC().Format(" · 2006-01-02 15:04:05 UTC")
	}
	return page{
		Kind: "run", Title: v.Title, Headline: v.Tally, Setting: setting,
		Verdict: v.Judgement.Verdict, Simulated: rec.Plan.Simulated, Plot: p,
		Body: runBody{
			View: v, Doubts: shortened(v.Judgement.Doubts), Notes: shortened(v.Judgement.Notes),
			Windows: windowsOf(v), Leaks: leaksOf(v),
			Reads:  hottest(rec, func(h results.HotKeys) []results.KeyCount { return h.Reads }),
			Misses: hottest(rec, func(h results.HotKeys) []results.KeyCount { return h.Misses }),
		},
	}.write(w)
}

// leaksOf lists each kind of leak once, however many bounds it bears on.
func leaksOf(v *report.View) []string {
	var leaks []string
	for _, b := range v.Bounds {
		for _, leak := range b.Leaks {
			if len(leaks) < mostLeaks && !slices.Contains(leaks, leak.Text) {
				leaks = append(leaks, leak.Text)
			}
		}
	}
	return leaks
}

func shortened(list []string) []string {
	const mostListed = 50
	if len(list) <= mostListed {
		return list
	}
	return append(slices.Clone(list[:mostListed]), "and more, in summary.json")
}

type hotKey struct {
	results.KeyCount
	// Width is that of its bar, in per cent.
	Width int64
}

func hottest(rec *results.Recording, of func(results.HotKeys) []results.KeyCount) []hotKey {
	const mostKeys = 10
	totals := map[string]int64{}
	for _, hot := range rec.HotKeys {
		for _, key := range of(hot) {
			totals[key.Key] += key.Count
		}
	}
	var keys []hotKey
	for key, count := range totals {
		keys = append(keys, hotKey{KeyCount: results.KeyCount{Key: key, Count: count}})
	}
	slices.SortFunc(keys, func(a, b hotKey) int { return cmp.Or(cmp.Compare(b.Count, a.Count), strings.Compare(a.Key, b.Key)) })
	keys = keys[:min(len(keys), mostKeys)]
	for i := range keys {
		keys[i].Width = max(1, 100*keys[i].Count/max(1, keys[0].Count))
	}
	return keys
}
