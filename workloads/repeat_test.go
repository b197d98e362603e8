package workloads_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/workloads"
)

func TestRepeatedWrites(t *testing.T) {
	const s, duration = time.Second, 10 * time.Second
	catalog, err := workloads.Keys{Count: 10, Format: "k${n}"}.Open()
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		w    workloads.Workload
		want string
	}{
		{workloads.Workload{Top: 1, At: s, Every: 3 * s}, "k1@1s k1@4s k1@7s"},
		{workloads.Workload{Top: 2, At: s, Every: 3 * s, Times: 2}, "k1@1s k2@1s k1@4s k2@4s"},
		{workloads.Workload{Top: 2, At: s, For: 2 * s, Every: 4 * s}, "k1@1s k2@2s k1@5s k2@6s"},
		{workloads.Workload{Top: 3, For: s, Every: 4 * s, Rate: 2}, "k1@0s k2@500ms k3@4s k1@4.5s k2@8s k3@8.5s"},
		{workloads.Workload{Top: 1, For: s, Every: s, Times: 2, Rate: 2}, "k1@0s k1@500ms k1@1s k1@1.5s"},
		{workloads.Workload{Top: 1, For: 300 * time.Millisecond, Every: 2 * s, Times: 5, Rate: 10. / 3}, "k1@0s k1@2s k1@4s k1@6s k1@8s"},
		{workloads.Workload{Top: 1, Times: 2}, "times: the workload does not say how far apart"},
		{workloads.Workload{Top: 1, Every: s, Rate: 1}, "for: writes at a rate must end"},
		{workloads.Workload{Top: 1, Every: s, For: 2 * s}, "every: it counts from one start"},
		{workloads.Workload{Top: 1, Every: 5 * s, Times: 3}, "times: only 2 fit"},
		{workloads.Workload{Top: 1, Every: time.Microsecond}, "every: 1µs is too short"},
	} {
		w := c.w
		w.Name, w.Type, w.Arrivals = "w", workloads.Write, workloads.Even
		err := w.Validate(catalog, duration)
		if err != nil {
			if !strings.HasPrefix(err.Error(), c.want) {
				t.Errorf("got %v, want %s", err, c.want)
			}
			continue
		}
		var sent []string
		var request workloads.Request
		for stream := w.Stream(workloads.Options{Catalog: catalog, Duration: duration}); stream.Next(&request); {
			sent = append(sent, fmt.Sprintf("%s@%s", request.ID, request.Due))
		}
		expected := w.Expected(catalog, duration, 1, 0, duration)
		if strings.Join(sent, " ") != c.want || math.Abs(expected-float64(len(sent))) > 1e-6 {
			t.Errorf("sent %s and expected %v, want %s", sent, expected, c.want)
		}
	}
}
