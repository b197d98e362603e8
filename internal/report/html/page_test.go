package html

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/results"
)

func TestChartsAgreeWithTheVerdict(t *testing.T) {
	run := incident("sale", time.Minute)
	p := plotIn(t, rendered(t, Report, run))
	database, demand := p.find(t, "Database", "demand (db_demand)")
	if got, judged := slices.Max(demand.Values), *run.Judgement.Results[0].Observed; got != 900 || got != judged {
		t.Errorf("demand is drawn up to %v and judged at %v, want 900", got, judged)
	}
	if l := database.Limits[0]; l.Value != 500 || !slices.Equal(l.Spans, [][2]float64{{0, 35}}) || database.Breaches[0].X != 20.5 {
		t.Errorf("the bound is drawn as %+v, broken at %+v", l, database.Breaches)
	}
	if !slices.Equal(demand.Holes, []int{40, 41, 42}) {
		t.Errorf("samples are shown missing at %v", demand.Holes)
	}
	if _, hits := p.find(t, "Hit ratio", "hits, sale"); hits.Values[20] != *run.Judgement.Results[1].Observed {
		t.Errorf("the hit ratio at 20s is drawn at %v", hits.Values[20])
	}
	if _, p99 := p.find(t, "Latency", "p99"); !slices.Equal(p99.Endless, []int{30}) || p99.Values[20] != 0.5 {
		t.Errorf("p99 is %v at 20s, and without a reply at %v", p99.Values[20], p99.Endless)
	}
	p.find(t, "Signal sale", "sale")
	if want := []fault{{"sale", 19, 22, 24}}; !slices.Equal(p.Faults, want) {
		t.Errorf("the faults are %v", p.Faults)
	}
}

func TestPageTellsTheStory(t *testing.T) {
	page := rendered(t, Report, incident("sale", time.Minute))
	rest := page
	for _, want := range []string{
		"✗ fail", "Simulated.", "Not undone", `id="charts"`, `id="finding-1"`, `id="bounds"`, "db_demand ≤ 500/s", "900/s",
		"stale for at least 8s",
		"p99.9", "no reply", "<code>sale</code>", "<td>10</td>", "<code>k1</code>", "cachedrill run sale --set &#39;a=b c&#39;", "Leon Sorokin",
	} {
		var found bool
		_, rest, found = strings.Cut(rest, want)
		if !found {
			t.Fatalf("%q is missing, or out of order", want)
		}
	}
	if rendered(t, Report, incident("sale", time.Minute)) != page {
		t.Error("one run gave two pages")
	}
}

func TestRunKilledAtOnceHasAPage(t *testing.T) {
	run := report.NewView(report.Run{Recording: &results.Recording{Plan: incident("sale", time.Minute).Recording.Plan}})
	if page := rendered(t, Report, run); !strings.Contains(page, "killed") || strings.Contains(page, "<figure") {
		t.Error("want a page that says killed, and has no chart")
	}
}

func TestCurveKeepsTheWorstTrialAtEachScale(t *testing.T) {
	p := plotIn(t, rendered(t, Capacity, search("pool")))
	c, first := p.find(t, "pool", "pool")
	_, other := p.find(t, "pool", "other")
	if !slices.Equal(p.Scales, []float64{1, 2, 3}) || !slices.Equal(first.Values, values{100, 199, 0}) || !slices.Equal(other.Values, values{100, 0, 299}) || c.Limits[0].Value != 250 {
		t.Errorf("at scales %v the chart is %+v", p.Scales, c)
	}
}

func TestASearchPlotsLatencyAndEachMeasuredResource(t *testing.T) {
	page := rendered(t, Capacity, search("pool"))
	p := plotIn(t, page)
	_, latency := p.find(t, "Latency of all requests", "p99, pool")
	_, use := p.find(t, "Use of the database", "other")
	if !slices.Equal(latency.Values, values{0.1, 0.2, 0}) || !slices.Equal(use.Values, values{0.25, 0, 0.75}) || strings.Contains(page, "Use of the cache") {
		t.Errorf("latency is %v, and the database's use %v", latency.Values, use.Values)
	}
}

func TestExplorationTellsWhatWasFoundAndWhatWasNotTried(t *testing.T) {
	rest := rendered(t, Exploration, exploration("sale"))
	for _, want := range []string{
		"1 finding in 1 trial", "Not undone", "Unfinished", "Stopped", `id="finding-2"`, "Likely cause:", "tombstones", "failed again in 4 of 5 runs",
		`href="findings/2.yaml"`, `href="trials/007/report.html"`, "Measured", `href="#finding-2"`, "held in 3 trials", "Not tried", "explore.faults", "refused",
	} {
		var found bool
		_, rest, found = strings.Cut(rest, want)
		if !found {
			t.Fatalf("%q is missing, or out of order", want)
		}
	}
}

func TestComparisonTellsRunsOfOneProfileApartByFolder(t *testing.T) {
	c := comparison("sale")
	c.Before.Dir, c.After.Dir = "runs/last-release", "runs/candidate"
	page := rendered(t, Comparison, c)
	if !strings.Contains(page, ">last-release · ") || !strings.Contains(page, ">candidate · ") {
		t.Error("the page does not name both folders")
	}
}

func TestComparisonOverlaysRunsOfUnequalLength(t *testing.T) {
	p := plotIn(t, rendered(t, Comparison, comparison("sale")))
	c, before := p.find(t, "Database: demand (db_demand)", "before")
	_, after := p.find(t, c.Title, "after")
	if before.Values[49] != 13 || before.Values[55] != 0 || after.Values[55] != 13 || before.Style == after.Style || len(c.Limits) != 1 {
		t.Errorf("the chart is %+v", c)
	}
}
