package calibrate

import (
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/results"
)

// The shop's pool is large, so the reads show no queue, and only the count of connections can tell of one.
func TestSweepAPoolThatDoesNotGrowIsFull(t *testing.T) {
	t.Parallel()
	const roomy = "{ttl: 100ms, database: {connections: 200, query_time: {median: 40ms, p99: 90ms}}}"
	dir := record(t, load(t, roomy, profile.Options{}), nil)
	for _, c := range []struct {
		name string
		open []int
		full bool
	}{
		{"few that stay open", []int{5}, true},
		{"enough that stay open", []int{30}, false},
		{"one for each request", []int{2, 5, 0}, false},
	} {
		runs, err := openRuns([]string{dir})
		if err != nil {
			t.Fatal(err)
		}
		for i, readings := range readWhole(t, runs[0]).Readings {
			for j := range readings.Databases {
				readings.Databases[j].Open = c.open[i%len(c.open)]
			}
		}
		_, model, text := calibrated(t, runs)
		if strings.Contains(text, "no more were opened") != c.full || c.full && model.Shop.Database.Connections != c.open[0] {
			t.Errorf("%s:\n%s", c.name, text)
		}
	}
}

// readWhole gives a run a recording that a test can change, which a streamed one is not.
func readWhole(t *testing.T, r *run) *results.Recording {
	t.Helper()
	rec, err := saved.ReadRecording(r.dir)
	if err != nil {
		t.Fatal(err)
	}
	r.rec = rec
	return rec
}
