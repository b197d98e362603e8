package workloads

import (
	"math"
	"testing"
	"time"
)

const second = time.Second

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func open(t failer, count int64, format string) *Catalog {
	t.Helper()
	catalog, err := Keys{Count: count, Format: format}.Open()
	if err != nil {
		t.Fatalf("%v", err)
	}
	return catalog
}

type sent struct {
	due  time.Duration
	rank int64
	id   string
}

// drain validates the workload and returns all its requests.
func drain(t failer, w Workload, options Options) []sent {
	t.Helper()
	if err := w.Validate(options.Catalog, options.Duration); err != nil {
		t.Fatalf("%v", err)
	}
	var all []sent
	var request Request
	for stream := w.Stream(options); stream.Next(&request); {
		all = append(all, sent{request.Due, request.Rank, string(request.ID)})
	}
	return all
}

// wantFit makes a chi-square test that a true distribution fails once in 30,000 seeds.
func wantFit(t *testing.T, observed, expected []float64) {
	t.Helper()
	var statistic float64
	for i := range expected {
		statistic += (observed[i] - expected[i]) * (observed[i] - expected[i]) / expected[i]
	}
	// Wilson and Hilferty: the cube root is nearly normal.
	freedom := float64(len(expected) - 1)
	variance := 2 / (9 * freedom)
	if z := (math.Cbrt(statistic/freedom) - 1 + variance) / math.Sqrt(variance); !(z < 4) {
		t.Errorf("chi-square is %.1f on %.0f degrees of freedom", statistic, freedom)
	}
}

func evenly(total float64, bins int) []float64 {
	expected := make([]float64, bins)
	for i := range expected {
		expected[i] = total / float64(bins)
	}
	return expected
}

func wantNear(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s is %v, want %v ± %v", what, got, want, tolerance)
	}
}
