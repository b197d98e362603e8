package html

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/results"
)

const maxLeaks = 100

type runBody struct {
	*report.View
	Doubts, Notes []string
	Windows       []window
	Leaks         []string
	Reads, Misses []hotKey
}

// Report writes a run's report.html. The same recording and bounds give the same bytes.
func Report(w io.Writer, v *report.View) error { return TrialReport(w, v, "") }

// TrialReport is Report with a link to the page of the search that made the run.
func TrialReport(w io.Writer, v *report.View, search string) error {
	rec, setting := v.Recording, v.Setting
	g := newGrid(v)
	p := g.plot()
	p.Charts, p.Faults = chartsOf(v, g), faultsOf(v)
	if !rec.Plan.Started.IsZero() {
		setting += rec.Plan.Started.UTC().Format(" · 2006-01-02 15:04:05 UTC")
	}
	return page{
		Kind: "run", Title: v.Title, Headline: v.Tally, Setting: setting, Search: search,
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
			if len(leaks) < maxLeaks && !slices.Contains(leaks, leak.Text) {
				leaks = append(leaks, leak.Text)
			}
		}
	}
	return leaks
}

func shortened(list []string) []string {
	const maxListed = 50
	if len(list) <= maxListed {
		return list
	}
	return append(slices.Clone(list[:maxListed]), "and more, in summary.json")
}

type hotKey struct {
	results.KeyCount
	// Width is that of its bar, in per cent.
	Width int64
}

func hottest(rec *results.Recording, of func(results.HotKeys) []results.KeyCount) []hotKey {
	const maxKeys = 10
	var keys []hotKey
	for key, count := range metric.KeyTotals(rec.HotKeyList(), of) {
		next := hotKey{KeyCount: results.KeyCount{Key: key, Count: count}}
		place, _ := slices.BinarySearchFunc(keys, next, func(a, b hotKey) int { return cmp.Or(cmp.Compare(b.Count, a.Count), strings.Compare(a.Key, b.Key)) })
		keys = slices.Insert(keys, place, next)[:min(len(keys)+1, maxKeys)]
	}
	for i := range keys {
		keys[i].Width = max(1, 100*keys[i].Count/max(1, keys[0].Count))
	}
	return keys
}

// window is a stale window on an axis of its own, from the write to its last event.
type window struct {
	report.StaleWindow
	Over           bool
	Length, Ending string
	// StaleFrom and StaleWidth place the bar, in per cent.
	StaleFrom, StaleWidth string
	Events                []event
}

type event struct {
	// Kind names the mark.
	Kind, Text, When, X string
	at                  time.Duration
}

func windowsOf(v *report.View) (windows []window) {
	const maxWindows = 100
	for _, b := range v.Bounds {
		for _, w := range b.StaleWindows {
			if b.Assertion.Max != nil && len(windows) < maxWindows {
				windows = append(windows, newWindow(w, *b.Assertion.Max))
			}
		}
	}
	return windows
}

func newWindow(stale report.StaleWindow, bound assertions.Limit) window {
	w := window{StaleWindow: stale, Over: stale.Age.Seconds() > bound.Value, Length: units.Duration(stale.Age)}
	w.Events = []event{
		{Kind: "write", Text: fmt.Sprintf("write of %q", stale.Fresh), at: stale.Written},
		{Kind: "stale", Text: fmt.Sprintf("last stale read, of %q", stale.Stale), at: stale.LastStale},
		{Kind: "bound", Text: "bound of " + bound.String() + " ends", at: stale.Known + time.Duration(bound.Value*float64(time.Second))},
	}
	if stale.FirstFresh != 0 {
		w.Events = append(w.Events, event{Kind: "fresh", Text: "first fresh read", at: stale.FirstFresh})
	}
	switch {
	case stale.EvictedBy != "":
		w.Ending = fmt.Sprintf("It healed only when chaos step %q removed entries.", stale.EvictedBy)
	case stale.ClearedBy != "":
		w.Ending = fmt.Sprintf("It healed just as %q was written, which may have cleared it.", stale.ClearedBy)
	case stale.FirstFresh == 0:
		w.Ending = "No read returned the new value."
	case stale.AtLeast:
		w.Ending = "It was not seen to heal."
	case stale.FirstFresh < stale.LastStale:
		w.Ending = "The old value was served again after the new one."
	}
	if stale.AtLeast {
		w.Length = "at least " + w.Length
	}
	slices.SortStableFunc(w.Events, func(a, b event) int { return cmp.Compare(a.at, b.at) })
	from, length := w.Events[0].at, max(1, w.Events[len(w.Events)-1].at-w.Events[0].at)
	percent := func(d time.Duration) string { return fmt.Sprintf("%.2f%%", 100*float64(max(d, 0))/float64(length)) }
	for i := range w.Events {
		e := &w.Events[i]
		e.When, e.X = units.Moment(e.at), percent(e.at-from)
	}
	w.StaleFrom, w.StaleWidth = percent(stale.Known-from), percent(stale.Age)
	return w
}
