package report

import (
	"reflect"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/report/diagnose"
)

func TestCausesSayNothingTwice(t *testing.T) {
	dead := &diagnose.Cause{Kind: diagnose.DeadShard, Summary: "a node was down; it went on", Evidence: []string{"misses: 9/s", "84% failed"}, Defences: []string{"a replica"}}
	after := &diagnose.Cause{
		Kind: diagnose.SustainedOverload, Summary: "it outlived its trigger", Defences: []string{"a budget"},
		Evidence: []string{"the trigger: a node was down", "84% failed", "misses: 8/s", "the trigger: a node"},
	}
	want := [][]string{
		{"Likely cause: a node was down; it went on (dead-shard)", "misses: 9/s", "84% failed", "Defences: a replica"},
		nil,
		{"Likely cause: dead-shard, as above"},
		{"Likely cause: it outlived its trigger (sustained-overload)", "the trigger: dead-shard, as above", "misses: 8/s", "the trigger: a node", "Defences: a budget"},
	}
	if got := tellOnce([]*diagnose.Cause{dead, nil, dead, after}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func TestReasonIsLeftOutOnlyIfTheRowSaysItAll(t *testing.T) {
	for _, onlyFigure := range []bool{false, true} {
		run := failing()
		result := &run.Judgement.Results[1]
		result.OnlyFigure = onlyFigure
		if shown := strings.Contains(render(t, terminal(Style{Width: 120}), run), result.Reason); shown == onlyFigure {
			t.Errorf("OnlyFigure is %v, and shown is %v", onlyFigure, shown)
		}
	}
}
