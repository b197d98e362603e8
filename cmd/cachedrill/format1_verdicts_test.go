package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/profiles"
	"github.com/cachedrill/cachedrill/results"
)

// The release passed each of these runs. A run that gathers evidence would not pass on the same records.
func TestARunOfFormat1IsNotHeldToLaterRules(t *testing.T) {
	for name, bound := range map[string]string{
		"still-counter":  "{metric: db_demand, max: 50/s, every: 1s}",
		"crowded-writes": "{metric: stale_window, max: 1s}",
	} {
		recording, err := results.Read(bytes.NewReader(fixture(t, "passed/"+name+".jsonl")))
		if err != nil {
			t.Fatal(err)
		}
		path := filepath.Join(t.TempDir(), "bounds.yaml")
		if err := os.WriteFile(path, []byte("assertions: ["+bound+"]"), 0o644); err != nil {
			t.Fatal(err)
		}
		bounds, err := profiles.LoadAssertions(path, recording.Plan)
		if err != nil {
			t.Fatal(err)
		}
		for strict, want := range map[bool]assertions.Verdict{false: assertions.Pass, true: assertions.Inconclusive} {
			recording.Plan.Strict = strict
			if got := assertions.Judge(recording, bounds); got.Verdict != want {
				t.Errorf("%s, strict %v: %s: %s", name, strict, got.Verdict, got.Results[0].Reason)
			}
		}
	}
}
