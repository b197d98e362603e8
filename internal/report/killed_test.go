package report

import (
	"testing"

	"github.com/cachedrill/cachedrill/results"
)

func TestAKilledRunsWritesAreNotUndoneUntilAJournalSaysSo(t *testing.T) {
	run := Run{Recording: &results.Recording{Writes: []results.Write{{Key: "k7", Outcome: results.Acknowledged}}}}
	if !run.NotUndone() {
		t.Error("undone without a journal")
	}
	run.AfterKill = (&AfterKill{Restored: 1})
	if run.NotUndone() {
		t.Error("not undone although the journal has nothing left")
	}
}
