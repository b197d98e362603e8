package results_test

import (
	"bytes"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// A client of one's own, for any protocol, can make a recording that package assertions judges.
func ExampleRecorder() {
	plan := results.Plan{Duration: time.Second, Tick: time.Second, Workloads: []results.Workload{{Name: "reads"}}}
	var file bytes.Buffer
	recorder := results.NewRecorder(&file, plan, strings.Clone)
	recorder.Request(&results.Outcome{Key: []byte("k1"), Ended: 3 * time.Millisecond, Fate: results.Answered})
	recorder.Request(&results.Outcome{Key: []byte("k2"), Ended: time.Second, Fate: results.TimedOut})
	if err := recorder.Finish(time.Second, results.End{At: time.Second}); err != nil {
		log.Fatal(err)
	}

	recording, err := results.Read(&file)
	if err != nil {
		log.Fatal(err)
	}
	cell := recording.Cells[0]
	fmt.Println(cell.Due, "due,", cell.Errors(), "failed, slowest reply", cell.Latency.Max)
	// Output: 2 due, 1 failed, slowest reply 3ms
}

// Histograms add up, as percentiles do not.
func ExampleDistribution() {
	var quick, slow, both results.Distribution
	quick.Record(100*time.Microsecond, 990)
	slow.Record(time.Second, 10)
	both.Add(quick.Histogram())
	both.Add(slow.Histogram())
	fmt.Println(both.Percentile(99).Truncate(time.Microsecond), both.Percentile(99.9))
	// Output: 100µs 1s
}
