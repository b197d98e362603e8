package trials

import (
	"encoding/json"
	"path/filepath"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/results"
)

func TestSweepAFindingsTextGivesItsTrialsRecording(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"refill-race", "poisoning"} {
		p, err := profile.Load(name, profile.Options{Naive: true, Scale: 0.1})
		if err != nil {
			t.Fatal(err)
		}
		s := p.Schedule()
		s.Seed, s.Duration = 99, s.Duration+time.Second
		trial, err := p.WithSchedule(s)
		if err != nil {
			t.Fatal(err)
		}
		dir := t.TempDir()
		text, err := trial.Standalone("A finding.", dir)
		if err != nil {
			t.Fatal(err)
		}
		finding, err := profile.Parse(filepath.Join(dir, "1.yaml"), text, profile.Options{})
		if err != nil {
			t.Fatal(err)
		}
		first, err := new(Simulation).Try(t.Context(), trial)
		if err != nil {
			t.Fatal(err)
		}
		again, err := new(Simulation).Try(t.Context(), finding)
		if err != nil || contentOf(t, first.Recording) != contentOf(t, again.Recording) {
			t.Errorf("%s gives another recording (%v) as\n%s", name, err, text)
		}
	}
}

// contentOf is all that a streamed recording holds, as text.
func contentOf(t *testing.T, rec *results.Recording) string {
	t.Helper()
	whole := *rec
	whole.Cells, whole.HotKeys, whole.Usage, whole.Readings = copied(rec.CellList()), copied(rec.HotKeyList()), copied(rec.UsageList()), copied(rec.ReadingList())
	whole.Samples = map[string][]results.Sample{}
	for signal, samples := range rec.SampleLists() {
		whole.Samples[signal] = copied(samples)
	}
	text, err := json.Marshal(whole)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func copied[T any](list results.List[T]) (items []T) {
	for item := range list.All() {
		items = append(items, *item)
	}
	return items
}
