package main

import (
	"math"
	"strings"
	"testing"
)

func TestOnlyAnExplainedMissPasses(t *testing.T) {
	explained := exactly(8)
	explained.missedBecause = "the servers differ"
	for _, c := range []struct {
		simulated float64
		claim
		verdict string
	}{
		{103, near(100, count, 3), "yes"},
		{96.9, near(100, count, 3), "NO"},
		{81.3, points(81, 0.2), "NO"},
		{50, under("little", millis, 50), "NO"},
		{math.NaN(), under("little", millis, 50), "NO"},
		{9, explained, "no: the servers differ"},
	} {
		f := figure{simulated: c.simulated, claim: c.claim}
		if got, err := f.cells()[5], check([]figure{f}); got != c.verdict || (err != nil) != (c.verdict == "NO") {
			t.Errorf("%v against %s %s: got %s, %v", c.simulated, c.published, c.tolerance, got, err)
		}
	}
}

var someRows = []row{{name: "lru"}, {name: "lru-large", slow: true}, {name: "herd"}}

func TestChoosingRows(t *testing.T) {
	for _, c := range []struct {
		filters string
		quick   bool
		want    int
	}{{"", false, 3}, {"", true, 2}, {"lru", false, 2}, {"large herd", false, 2}, {"herd hurd", false, 0}} {
		if got, err := choose(someRows, strings.Fields(c.filters), c.quick); len(got) != c.want || (err != nil) != (c.want == 0) {
			t.Errorf("%+v chose %d rows: %v", c, len(got), err)
		}
	}
}

func TestThePageKeepsTheRowsThatWereNotRun(t *testing.T) {
	head := "Before.\n\n" + markdownLine(headings) + "|---|---|---|---|---|---|\n"
	got, err := withTable(head+"| lru | old |\n| lru-large | kept |\n| gone | old |\n\nAfter.\n", someRows, []figure{{"lru", "Queries", 8, exactly(8)}})
	if want := head + "| lru | Queries | 8 | 8 | exactly | yes |\n| lru-large | kept |\n\nAfter.\n"; err != nil || got != want {
		t.Errorf("got %v and\n%s", err, got)
	}
	if _, err := withTable("No table.", someRows, nil); err == nil {
		t.Error("a page without the table was accepted")
	}
}
