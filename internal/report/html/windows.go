package html

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report"
)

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
