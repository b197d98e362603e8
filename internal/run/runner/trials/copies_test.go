package trials

import (
	"errors"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/results"
)

func TestWaitsForAnEarlierTrialsValueToGo(t *testing.T) {
	const admitted, waits, refused = "admitted", "waits", "refused"
	type read struct {
		after time.Duration
		value string
		want  string
	}
	served := results.Restore{StillServed: []string{"edge"}}
	fault := []results.Step{{Name: "lag"}}
	for name, c := range map[string]struct {
		restore results.Restore
		steps   []results.Step
		reads   []read
	}{
		"nothing left":       {reads: []read{{0, "49", admitted}, {0, "changed since", admitted}}},
		"another route":      {restore: results.Restore{StillServed: []string{"api"}}, reads: []read{{0, "50", admitted}}},
		"someone else wrote": {restore: results.Restore{StillServed: []string{"edge"}, ChangedByOthers: []string{"k"}}, reads: []read{{0, "7", admitted}}},
		"it expires":         {restore: served, reads: []read{{0, "50", waits}, {3 * time.Second, "49", admitted}, {4 * time.Second, "7", admitted}}},
		"as for any write":   {restore: served, reads: []read{{0, "50", waits}, {plainPatience, "50", admitted}, {0, "50", admitted}}},
		"stuck by a fault":   {restore: served, steps: fault, reads: []read{{plainPatience, "50", waits}, {faultPatience, "50", refused}, {time.Hour, "49", admitted}}},
	} {
		t.Run(name, func(t *testing.T) {
			copies, at, restored := newOldCopies(), keyOnRoute{"k", "edge"}, time.Unix(0, 0)
			if err := copies.check(at, shownValue{text: "49"}, restored); err != nil {
				t.Fatal(err)
			}
			copies.note(&results.Recording{Writes: []results.Write{{Key: "k"}}, Steps: c.steps, End: &results.End{Restore: &c.restore}}, restored)
			for _, r := range c.reads {
				got := admitted
				refusal, isRefused := errors.AsType[stillServedError](copies.check(at, shownValue{text: r.value}, restored.Add(r.after)))
				if isRefused {
					got = map[bool]string{false: waits, true: refused}[refusal.final]
				}
				if got != r.want {
					t.Errorf("%+v: %s", r, got)
				}
			}
		})
	}
}

func TestATrialKnowsWhatAnOldCopyWillGiveWayTo(t *testing.T) {
	copies, restored := newOldCopies(), time.Unix(0, 0)
	admit := func(shown string) *results.Observation {
		view := &writes.View{Before: results.Observation{Text: []byte(shown)}}
		prepared := &preflight.PreparedRun{Written: &writes.Keys{All: []*writes.Key{{ID: "k", Views: []*writes.View{view}}}}}
		prepared.Plan.Reads = []results.ReadRoute{{Name: "edge"}}
		if err := copies.admit(prepared, restored.Add(plainPatience)); err != nil {
			t.Fatal(err)
		}
		return view.Restored
	}
	admit("49")
	copies.note(&results.Recording{Writes: []results.Write{{Key: "k"}}, End: &results.End{Restore: &results.Restore{StillServed: []string{"edge"}}}}, restored)
	if got := admit("50"); got == nil || string(got.Text) != "49" {
		t.Errorf("behind the old copy is %+v", got)
	}
	if got := admit("49"); got != nil {
		t.Errorf("with the copy gone, there is still %+v", got)
	}
}
