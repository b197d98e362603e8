package workloads_test

import (
	"fmt"
	"log"
	"time"

	"github.com/cachedrill/cachedrill/workloads"
)

// A stream says which key is due when. Sending it is up to the caller.
func ExampleWorkload_Stream() {
	catalog, err := workloads.Keys{Count: 1000, Format: "k${n}"}.Open()
	if err != nil {
		log.Fatal(err)
	}
	var w workloads.Workload
	w.SetDefaults()
	w.Name, w.Type, w.Rate, w.Arrivals = "catalog", workloads.Zipf, 4, workloads.Even
	if err := w.Validate(catalog, time.Second); err != nil {
		log.Fatal(err)
	}
	stream := w.Stream(workloads.Options{Catalog: catalog, Duration: time.Second, Seed: 1})
	defer stream.Close()
	for request := new(workloads.Request); stream.Next(request); {
		fmt.Println(request.Due, string(request.ID))
	}
	// Output:
	// 0s k19
	// 250ms k85
	// 500ms k55
	// 750ms k250
}

// Workers that each take a share send, together, what one process would.
func ExampleShare() {
	catalog, err := workloads.Keys{Count: 4}.Open()
	if err != nil {
		log.Fatal(err)
	}
	scan := workloads.Workload{Name: "export", Type: workloads.Scan, Rate: 10, Arrivals: workloads.Even}
	for worker := range 2 {
		stream := scan.Stream(workloads.Options{Catalog: catalog, Duration: time.Second, Share: workloads.Share{Index: worker, Of: 2}})
		for request := new(workloads.Request); stream.Next(request); {
			fmt.Printf("worker %d reads %s at %s\n", worker, request.ID, request.Due)
		}
	}
	// Output:
	// worker 0 reads 1 at 0s
	// worker 0 reads 3 at 200ms
	// worker 1 reads 2 at 100ms
	// worker 1 reads 4 at 300ms
}
