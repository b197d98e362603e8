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
	report.Account
	Doubts, Notes []string
	Windows       []window
	Leaks         []string
	Reads, Misses []hotKey
	Command       []string
}

// Run writes a run's report.html. The same recording and bounds give the same bytes.
func Run(w io.Writer, run report.Run) error {
	rec, account := run.Recording, run.Account()
	g := newGrid(account.Elapsed, run)
	p := g.plot()
	p.Charts, p.Faults = chartsOf(run, account.Elapsed, g), faultsOf(rec, account.Elapsed)
	if !rec.Plan.Started.IsZero() {
		account.Setting += rec.Plan.Started.UTC().Format(" · 2006-01-02 15:04:05 UTC")
	}
	return page{
		Kind: "run", Title: account.Title, Headline: account.Tally, Setting: account.Setting,
		Verdict: run.Judgement.Verdict, Simulated: rec.Plan.Simulated, Plot: p,
		Body: runBody{
			Account: account, Doubts: shortened(run.Judgement.Doubts), Notes: shortened(run.Judgement.Notes),
			Windows: windowsOf(run), Leaks: leaksOf(run), Command: rec.Plan.Command,
			Reads:  hottest(rec, func(h results.HotKeys) []results.KeyCount { return h.Reads }),
			Misses: hottest(rec, func(h results.HotKeys) []results.KeyCount { return h.Misses }),
		},
	}.write(w)
}

// leaksOf lists each kind of leak once, however many bounds it bears on.
func leaksOf(run report.Run) []string {
	var leaks []string
	for _, result := range run.Judgement.Results {
		for _, leak := range result.Leaks {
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
