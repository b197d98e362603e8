package report

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/results"
)

func brokenBounds(n int) []Bound {
	broken := Bound{Result: assertions.Result{Verdict: assertions.Fail, OnlyFigure: true, When: span(8*second, 9*second)}}
	return slices.Repeat([]Bound{broken}, n)
}

func TestAnOverloadAndItsTriggerAreOneFinding(t *testing.T) {
	loss := diagnose.Fault{Name: "loss", Type: "kill-shard", Acted: *span(3*second, 5*second)}
	down := diagnose.Finding{Claim: diagnose.NodeDown, Fault: loss}
	misses := func(rate int64) diagnose.Finding {
		return diagnose.Finding{Claim: diagnose.MissRate, Rate: rate, Span: *span(3*second, 4*second)}
	}
	aftermath := diagnose.Finding{Claim: diagnose.StillFailing, Percent: 80, Span: *span(6*second, 20*second)}
	dead := &diagnose.Cause{
		Kind: diagnose.DeadShard, Summary: down, SetOff: diagnose.Finding{Claim: diagnose.FaultAlone, Fault: loss},
		Evidence: []diagnose.Finding{misses(9)}, Defences: []string{"a cap", "a replica"},
	}
	after := &diagnose.Cause{
		Kind: diagnose.SustainedOverload, Summary: diagnose.Finding{Claim: diagnose.OverloadOutlived}, Trigger: down,
		Evidence: []diagnose.Finding{misses(8), aftermath}, Defences: []string{"a cap", "a budget"},
	}
	bounds := brokenBounds(4)
	found := Run{}.findings(bounds, []*diagnose.Cause{nil, after, dead, dead}, make([]*diagnose.Unexplained, 4))
	if numbers := fmt.Sprint(each(bounds, func(b Bound) int { return b.Finding })); len(found) != 2 || numbers != "[2 1 1 1]" {
		t.Fatalf("the bounds are in findings %s of %+v", numbers, found)
	}
	f := found[0]
	got := []string{f.Heading(), f.Trigger, f.Effect, fmt.Sprint(f.Evidence), fmt.Sprint(f.Fix), f.Time, found[1].Heading(), found[1].Time}
	want := []string{
		`Likely cause: a cache node was down in step "loss", and its keys could not be served from the cache; the overload then sustained itself (dead-shard)`,
		`step "loss" (kill-shard) from 3s to 5s`, "from 6s to 20s, with the trigger over, 80% of reads still failed",
		"[misses: 9/s from 3s to 4s]", "[a cap a replica a budget]", "3–20s", "No clear cause", "8–9s",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}

	after.Trigger = diagnose.Finding{Claim: diagnose.ReadsSurged, BaseRate: 10, Rate: 2000, At: second}
	found = Run{}.findings(brokenBounds(2), []*diagnose.Cause{dead, after}, make([]*diagnose.Unexplained, 2))
	if len(found) != 2 || found[1].Trigger != "reads rose from 10/s to 2,000/s, until 1s" {
		t.Errorf("an overload with another trigger: %+v", found)
	}
}

func TestAFindingRulesOutOnlyWhatAllItsBoundsDo(t *testing.T) {
	seen := []diagnose.Finding{{Claim: diagnose.ReadRate}}
	load := diagnose.Rival{Kind: diagnose.RisingLoad, Because: diagnose.Finding{Claim: diagnose.ReadsWereSteady}}
	herd := diagnose.Rival{Kind: diagnose.Herd, Because: diagnose.Finding{Claim: diagnose.MissesWereSteady}}
	found := Run{}.findings(brokenBounds(2), make([]*diagnose.Cause, 2), []*diagnose.Unexplained{
		{Seen: seen, RuledOut: []diagnose.Rival{load, herd}}, {Seen: seen, RuledOut: []diagnose.Rival{load}},
	})
	if len(found) != 1 || !slices.Equal(found[0].Evidence[1:], []string{"ruled out: more load, since reads did not rise"}) {
		t.Errorf("got %+v", found)
	}
}

func TestABrokenAbortRuleIsAFinding(t *testing.T) {
	run := passing()
	if found := NewView(run).Findings; len(found) != 0 {
		t.Errorf("a run that passed has %+v", found)
	}
	run.Judgement.Verdict, run.Judgement.Aborted = assertions.Fail, "error_ratio was 60%"
	if found := NewView(run).Findings; len(found) != 1 || found[0].Effect != run.Judgement.Aborted {
		t.Errorf("got %+v", found)
	}
}

// With so many broken bounds that every cut is made.
func TestTheShortFormHidesNothingAboutSafety(t *testing.T) {
	run := troubled()
	run.Judgement.Results = slices.Concat(run.Judgement.Results, failing().Judgement.Results)
	run.Recording.Writes = append(run.Recording.Writes, results.Write{Key: "k9", Outcome: results.Uncertain})
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	short, whole := words(render(t, terminal(Style{Width: 80}), run)), words(render(t, terminal(Style{Details: true}), run))
	v := NewView(run)
	wanted := slices.Concat(run.Judgement.Doubts, run.Judgement.Notes, v.restoreLines(), []string{
		"NOT put back", "NOT UNDONE", "no samples", "not confirmed", "the replica kept up", "never began", "1 uncertain", "lost by the generator",
		"stale_window ≤ 1s", "db_demand ≤ 1,000/s", "6 bounds held", "--details",
	})
	for _, left := range v.Leftovers(maxListed) {
		wanted = append(wanted, left.What, left.ByHand)
	}
	for _, want := range wanted {
		if !strings.Contains(short, words(want)) {
			t.Errorf("no %q in %s", want, short)
		}
	}
	if strings.Contains(short, "Send lag") || !strings.Contains(whole, "Send lag") || strings.Contains(whole, "--details") {
		t.Errorf("short: %s\nwhole: %s", short, whole)
	}
}

func TestABoundThatHeldTakesOneLine(t *testing.T) {
	for width := 55; width <= 100; width += 5 {
		_, table, _ := strings.Cut(render(t, terminal(Style{Width: width}), passing()), "\n ✓ pass")
		table, _, _ = strings.Cut(table, "\n\n")
		if lines := strings.Count(table, "\n") + 1; lines != len(passing().Judgement.Results) {
			t.Errorf("at %d columns:\n%s", width, table)
		}
	}
}

func TestGapsAreClosedOnlyIfThatMakesThePageFit(t *testing.T) {
	for over, want := range map[int]string{-1: "a,,b,,c", 1: "a,,b,c", 2: "a,b,c", 3: "a,,b,,c"} {
		p := &page{lines: []string{"a", "", "b", "", "c"}}
		p.closeGaps(over)
		if got := strings.Join(p.lines, ","); got != want {
			t.Errorf("%d lines too many: got %s, want %s", over, got, want)
		}
	}
}
