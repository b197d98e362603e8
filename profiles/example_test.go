package profiles_test

import (
	"fmt"
	"log"
	"os"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/profiles"
	"github.com/cachedrill/cachedrill/results"
)

func ExampleLoad() {
	p, err := profiles.Load("flash-sale", profiles.Options{Set: []string{"workloads.catalog.rate=500/s"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(p.Name, p.Duration, p.Workloads[0].Name, p.Workloads[0].Rate)

	_, err = profiles.Load("flash-sale", profiles.Options{Set: []string{"durtion=1s"}})
	fmt.Println(err)
	// Output:
	// flash-sale 40s catalog 500/s
	// --set: durtion: unknown key; did you mean "duration"?
}

// A saved run is judged again, as "cachedrill report" does it.
func ExampleLoadAssertions() {
	const run = "../cmd/cachedrill/testdata/format1/run"
	file, err := os.Open(run + "/recording.jsonl")
	if err != nil {
		log.Fatal(err)
	}
	recording, err := results.Read(file)
	_ = file.Close()
	if err != nil {
		log.Fatal(err)
	}
	bounds, err := profiles.LoadAssertions(run+"/profile.yaml", recording.Plan)
	if err != nil {
		log.Fatal(err)
	}
	for _, result := range assertions.Judge(recording, bounds).Results {
		fmt.Println(result.Verdict, result.Assertion.Metric)
	}
	// Output:
	// fail stale_window
	// fail leaks
	// pass db_demand
	// pass hit_ratio
	// pass latency
	// pass error_ratio
}
