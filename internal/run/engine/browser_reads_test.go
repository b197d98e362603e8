package engine

import (
	"bytes"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/results"
)

// The visitors leave before the write, and the edge keeps nothing.
const abandonedCopies = `
version: 1
name: abandoned
duration: 5s
shop:
  pages: {cache_control: "private, max-age=AGE"}
keys: {count: 10, format: "k${n}"}
workloads:
  - {name: visitors, type: hot-key, key: k7, read: browser, rate: 20/s, for: 1s}
  - {name: edit, type: write, key: k7, at: 1500ms}
assertions:
  - {metric: stale_window, read: browser, max: 2s}
`

func TestACopyThatNoVisitorReadsAgainIsStillObserved(t *testing.T) {
	for age, want := range map[string]assertions.Verdict{"60": assertions.Fail, "2": assertions.Pass} {
		p, err := profile.Parse("abandoned", []byte(strings.Replace(abandonedCopies, "AGE", age, 1)), profile.Options{})
		if err != nil {
			t.Fatal(err)
		}
		var file bytes.Buffer
		if err := simulateInto(p, &file); err != nil {
			t.Fatal(err)
		}
		recording, err := results.Read(&file)
		if err != nil {
			t.Fatal(err)
		}
		if got := assertions.Judge(recording, p.Assertions).Results[0]; got.Verdict != want || want == assertions.Fail && !got.AtLeast {
			t.Errorf("max-age=%s: %s: %s", age, got.Verdict, got.Reason)
		}
	}
}

func TestBrowsersRefuseAClosedLoop(t *testing.T) {
	text := strings.NewReplacer("AGE", "60", "rate: 20/s", "rate: max, connections: 2").Replace(abandonedCopies)
	if _, err := profile.Parse("abandoned", []byte(text), profile.Options{}); err == nil || !strings.Contains(err.Error(), "answer from memory") {
		t.Errorf("got %v", err)
	}
}
