package workloads

import (
	"testing"
	"time"
)

func TestBurstsLeaveEachSecondItsRequests(t *testing.T) {
	options := Options{Catalog: open(t, 100, "k${n}"), Duration: 5 * time.Second, Seed: 1}
	w := Workload{Name: "reads", Type: Zipf, At: 300 * time.Millisecond, Rate: 500}
	w.SetDefaults()
	plain := drain(t, w, options)
	w.Arrivals = Bursts
	bursts, early := drain(t, w, options), 0.0
	if len(bursts) != len(plain) {
		t.Fatalf("%d requests became %d", len(plain), len(bursts))
	}
	for i, request := range bursts {
		into := request.due - w.At
		if into < 0 || into/time.Second != (plain[i].due-w.At)/time.Second || i > 0 && request.due < bursts[i-1].due {
			t.Fatalf("request %d moved from %s to %s", i, plain[i].due, request.due)
		}
		if into%time.Second <= 25*time.Millisecond {
			early++
		}
	}
	if early < 430 || early > 570 {
		t.Errorf("%v requests came in the five bursts, want about 500", early)
	}
}
