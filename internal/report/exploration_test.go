package report

import (
	"strings"
	"testing"
)

func TestUntriedFailuresWithOneRemedyShareALine(t *testing.T) {
	e := Exploration{NotTried: []NotTried{
		{"flush", "flush needs the cache; add cache", "explore.faults"},
		{"a scan", "no budget was left for it", "--budget"},
		{"expire", "expire needs the cache; add cache", "explore.faults"},
	}}
	var text strings.Builder
	if err := e.Terminal(&text, Style{}); err != nil {
		t.Fatal(err)
	}
	const want = " - flush · expire\n   explore.faults: add cache\n - a scan\n   --budget: no budget was left for it\n\n"
	if !strings.Contains(text.String(), want) {
		t.Error(text.String())
	}
}
