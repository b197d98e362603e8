package html

import (
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/results"
)

// manyRuns has the given text wherever a user's can be.
func manyRuns(name string) report.Trend {
	f := report.TrendFigure{
		Name: name, Unit: assertions.Seconds, Direction: report.Worse, Verdict: assertions.Fail,
		Early: report.TrendLevel{Last: 9, Value: 0.1, Noise: 0.01}, Recent: report.TrendLevel{First: 10, Last: 19, Value: 0.2, Noise: 0.02},
		Shifts: []report.TrendShift{{First: 10, Last: 10, From: 0.1, To: 0.2, Direction: report.Worse}},
	}
	t := report.Trend{Profile: name, Margin: new(0.1), Order: report.ByName, Skipped: []report.SkippedRun{{Dir: name, Kind: report.SkipDamaged, Reason: name}}}
	for i := range 20 {
		t.Runs = append(t.Runs, report.TrendRun{Dir: name, Name: name, Labels: results.Labels{"commit": name}})
		f.Values = append(f.Values, new(0.1*float64(1+i/10)))
	}
	f.Values[3] = nil
	t.Figures = []report.TrendFigure{f}
	return t
}

func TestTrendLinksAShiftToItsChart(t *testing.T) {
	page := rendered(t, Trend, manyRuns("p99"))
	c, l := plotIn(t, page).find(t, "p99", "p99")
	if len(c.Moments) != 1 || !strings.Contains(page, `href="#`+c.Moments[0].ID+`"`) || c.Moments[0].From != 10 || len(c.Bands) != 2 || l.Values[10] != 0.2 {
		t.Errorf("the chart is %+v", c)
	}
}

func TestComparisonNamesWhatGotWorseAboveTheTables(t *testing.T) {
	c := comparison("sale")
	c.Figures = []report.ComparisonRow{{Label: "hit ratio", Direction: report.Worse}, {Label: "error ratio", Direction: report.Better}}
	top, tables, _ := strings.Cut(rendered(t, Comparison, c), "<h2>Bounds</h2>")
	if !strings.Contains(top, "<code>hit ratio</code>") || strings.Contains(top, "<code>error ratio</code>") || !strings.Contains(tables, `class="worse"`) {
		t.Error("the page does not single out the hit ratio")
	}
}
