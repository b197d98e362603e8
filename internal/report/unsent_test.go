package report

import (
	"testing"

	"github.com/cachedrill/cachedrill/results"
)

func TestAWriteThatWasNotSentIsNotCalledRefused(t *testing.T) {
	rec := &results.Recording{}
	rec.Writes = []results.Write{{Outcome: results.Acknowledged}, {Outcome: results.Refused}, {Outcome: results.Refused, Unsent: true}}
	if got := countWrites(rec).outcomes(); got != "1 acknowledged, 1 refused, 1 not sent" {
		t.Errorf("got %q", got)
	}
}
