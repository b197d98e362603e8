package assertions

import (
	"fmt"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

func TestScopesCoverEveryRepetition(t *testing.T) {
	const s = time.Second
	rec := &results.Recording{Plan: results.Plan{
		Duration: 30 * s, Tick: s,
		Workloads: []results.Workload{{Name: "edits", Span: results.Span{From: s, To: 12 * s}, Times: 2, Every: 10 * s}},
		Steps:     []results.PlannedStep{{Name: "flap#1"}, {Name: "flap#2"}, {Name: "flap#3"}, {Name: "flapjack"}},
	}}
	// The third never began.
	for i, began := range []time.Duration{5 * s, 15 * s} {
		rec.Steps = append(rec.Steps, results.Step{
			Name: results.RepetitionName("flap", i+1), Began: began, Undone: true, UndoneAt: began + 2*s, Recovered: true, RecoveredAt: began + 3*s,
		})
	}
	for want, a := range map[string]Assertion{
		"[{5s 8s} {15s 18s}]":          {During: []string{"flap"}},
		"[{0s 5s} {8s 15s} {18s 30s}]": {Except: []string{"flap"}},
		"[{11s 15s} {21s 30s}]":        {After: "flap", Within: 4 * s},
		"[{26s 30s}]":                  {After: "flap", Within: 9 * s},
		"[{15s 18s}]":                  {During: []string{"flap#2"}},
		"[{1s 2s} {11s 12s}]":          {During: []string{"edits"}},
		"[{2s 5s} {8s 11s} {12s 15s}]": {After: "edits", Except: []string{"flap"}, To: new(16 * s)},
		"[]":                           {After: "flapjack"},
	} {
		got := fmt.Sprint(a.scopeIn(measuredTimeline(rec), 30*s, s))
		if got != want {
			t.Errorf("%v: got %s, want %s", a.scopeWords(), got, want)
		}
	}
}
