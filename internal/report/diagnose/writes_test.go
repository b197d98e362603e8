package diagnose_test

import (
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/results"
)

// editing is a run that writes k1 at 1s and k2 at 5s, and flushes the cache at the given time.
func editing(flushed time.Duration, change func(*results.Recording)) *results.Recording {
	const duration = 10 * time.Second
	rec := &results.Recording{
		Plan: results.Plan{
			Duration: duration, Tick: time.Second,
			Workloads: []results.Workload{{Name: "edit", Route: "price", Writes: true, ReadBack: "product", Span: results.Span{To: duration}}},
			Reads:     []results.ReadRoute{{Name: "product", Value: true, Hit: true}, {Name: "admin", Value: true}},
			Writes:    []results.WriteRoute{{Name: "price", SeenBy: []string{"product"}, StoredIn: "admin"}},
			Steps:     []results.PlannedStep{{Name: "wipe", Type: "flush", Evicts: true}},
		},
		Steps: []results.Step{{Name: "wipe", Began: flushed, Confirmed: true, ConfirmedAt: flushed, Undone: true, Recovered: true}},
		End:   &results.End{At: duration},
	}
	for i, key := range []string{"k1", "k2"} {
		at := time.Duration(1+4*i) * time.Second
		shown := results.Readout{Sent: at, Ended: duration, Value: results.NewValue("new")}
		rec.Writes = append(rec.Writes, results.Write{
			Number: i, Key: key, Value: shown.Value, Due: at, Sent: at, Ended: at, Outcome: results.Acknowledged, ReadBack: &shown,
		})
		rec.Audits = append(rec.Audits, results.Audit{Key: key, Route: "admin", Stored: shown})
	}
	change(rec)
	return rec
}

func TestMissingWritesAreToldApart(t *testing.T) {
	old := results.Readout{Value: results.NewValue("old"), Original: true}
	loses := func(rec *results.Recording) { rec.Audits[1].Stored = old }
	crosses := func(rec *results.Recording) {
		older, newer := &rec.Writes[0], &rec.Writes[1]
		older.Key, older.Value, older.Ended = "k2", results.NewValue("mid"), 6*time.Second
		older.Version, newer.Version = results.Version{Number: 1, Known: true}, results.Version{Number: 2, Known: true}
		rec.Audits[1].Stored.Value, rec.Audits[1].Stored.Version = older.Value, older.Version
	}
	misses := func(rec *results.Recording) { rec.Writes[1].ReadBack = new(old) }
	for _, c := range []struct {
		metric string
		rec    *results.Recording
		kind   diagnose.Kind
		ends   string
	}{
		{"lost_writes", editing(6*time.Second, loses), diagnose.LostWrite, "as under write-behind"},
		{"lost_writes", editing(3*time.Second, loses), diagnose.LostWrite, "never arrived"},
		{"lost_writes", editing(0, crosses), diagnose.LostWrite, "overwrote the newer"},
		{"missed_own_writes", editing(0, misses), diagnose.OwnWrite, "lagging replica"},
		{"missed_own_writes", editing(0, func(rec *results.Recording) { misses(rec); rec.Writes[1].ReadBack.Hit = true }), diagnose.OwnWrite, "the cache still held"},
		{"missed_own_writes", editing(0, func(rec *results.Recording) { misses(rec); loses(rec) }), diagnose.LostWrite, "never arrived"},
	} {
		j := assertions.Judge(c.rec, []assertions.Assertion{{Metric: c.metric, Max: &assertions.Limit{Unit: assertions.Number}}})
		if cause := explain(c.rec, j); cause == nil || cause.Kind != c.kind || !strings.HasSuffix(cause.Summary, c.ends) {
			t.Errorf("%s: got %+v, want %s ending in %q", j.Results[0].Reason, cause, c.kind, c.ends)
		}
	}
}
