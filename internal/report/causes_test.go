package report

import (
	"reflect"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/report/diagnose"
)

func TestCausesSayNothingTwice(t *testing.T) {
	down := diagnose.Finding{Claim: diagnose.CacheCallsFailed}
	misses := func(rate int64) diagnose.Finding {
		return diagnose.Finding{Claim: diagnose.MissRate, Rate: rate, Span: *span(0, second)}
	}
	dead := &diagnose.Cause{Kind: diagnose.DeadShard, Summary: down, Sustained: true, Evidence: []diagnose.Finding{misses(9)}, Defences: []string{"a replica"}}
	after := &diagnose.Cause{
		Kind: diagnose.SustainedOverload, Summary: diagnose.Finding{Claim: diagnose.OverloadOutlived}, Trigger: down,
		Evidence: []diagnose.Finding{misses(9), misses(8)}, Defences: []string{"a budget"},
	}
	want := [][]string{
		{"Likely cause: calls to the cache failed, as when a node is down; the overload then sustained itself (dead-shard)", "misses: 9/s from 0s to 1s", "Defences: a replica"},
		nil,
		{"Likely cause: dead-shard, as above"},
		{"Likely cause: " + claimPhrases[diagnose.OverloadOutlived] + " (sustained-overload)", "the trigger: dead-shard, as above", "misses: 8/s from 0s to 1s", "Defences: a budget"},
	}
	if got := briefCauses([]*diagnose.Cause{dead, nil, dead, after}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
	after.Trigger = diagnose.Finding{Claim: diagnose.ReadsSurged, BaseRate: 10, Rate: 2000, At: second}
	if got := briefCauses([]*diagnose.Cause{dead, after})[1][1]; got != "the trigger: reads rose from 10/s to 2,000/s, until 1s" {
		t.Errorf("another trigger is told as %q", got)
	}
}

func TestEveryClaimHasWords(t *testing.T) {
	for claim := diagnose.NoClaim + 1; claim < diagnose.Claims; claim++ {
		if text := wordFinding(diagnose.Finding{Claim: claim}); text == "" || strings.ContainsAny(text, "{}") {
			t.Errorf("claim %d reads %q", claim, text)
		}
	}
	if text := wordFinding(diagnose.Finding{Claim: diagnose.HerdOnKey, Key: "{route}"}); !strings.Contains(text, `"{route}"`) {
		t.Errorf("a key was taken for a placeholder: %s", text)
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
