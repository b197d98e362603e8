package results

import (
	"strings"
	"testing"
)

func FuzzRead(f *testing.F) {
	for _, seed := range []string{`{"cell":{"at":0,"workload":0,"due":2,"sent":2,"latency":{"buckets":"AQI=","max":1000},"privacy":{"tested":"01"}}}`,
		`{"sighting":{"key":"k","count":1}}`, `{"leak":{"workload":0,"rule":0,"count":1}}`, `{"worker":{"index":1}}`, `{"end":{"at":1},"crc32":1}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		const plan = `{"plan":{"format":1,"duration":1000000000,"tick":100000000,"workers":2,"workloads":[{}],"rules":[{}]}}`
		recording, err := Read(strings.NewReader(plan + "\n" + text + "\n" + text + "\n"))
		if err != nil {
			return
		}
		var latency Distribution
		for _, cell := range recording.Cells {
			latency.Add(cell.Latency)
		}
		if latency.Count() < 0 || latency.Percentile(99) > latency.Max() || len(recording.Crew()) != 2 {
			t.Errorf("it reads as %+v", recording)
		}
	})
}
