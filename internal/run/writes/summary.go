package writes

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// Summary has what it takes to put a write in order among its key's others, in a third of the record's room.
type Summary struct {
	Number      int
	text        string
	version     int64
	sent, ended time.Duration
	workload    int32
	// outcome indexes outcomes.
	outcome            uint8
	absent, hasVersion bool
}

var outcomes = []results.WriteOutcome{results.Uncertain, results.Acknowledged, results.Refused}

// Summarize is for a write that is kept for as long as the run lasts.
func Summarize(w *results.Write) Summary {
	return Summary{
		Number: w.Number, text: w.Value.Text, absent: w.Value.Absent, version: w.Version.Number, hasVersion: w.Version.Known,
		sent: w.Sent, ended: w.Ended, workload: int32(w.Workload), outcome: uint8(max(slices.Index(outcomes, w.Outcome), 0)),
	}
}

// Write returns the record, with only those fields set.
func (s Summary) Write() results.Write {
	return results.Write{
		Number: s.Number, Value: results.Value{Text: s.text, Absent: s.absent}, Version: results.Version{Number: s.version, Known: s.hasVersion},
		Sent: s.sent, Ended: s.ended, Workload: int(s.workload), Outcome: outcomes[s.outcome],
	}
}
