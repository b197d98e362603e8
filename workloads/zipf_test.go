package workloads

import (
	"fmt"
	"math"
	"math/bits"
	"testing"
)

func drawZipf(t *testing.T, keys int64, exponent float64, draws int, visit func(rank int64)) {
	t.Helper()
	catalog := open(t, keys, "")
	w := Workload{Name: "z", Type: Zipf, Exponent: exponent, Rate: Rate(draws), Arrivals: Even}
	if err := w.Validate(catalog, second); err != nil {
		t.Fatal(err)
	}
	var request Request
	for stream := w.Stream(Options{Catalog: catalog, Duration: second, Seed: 1}); stream.Next(&request); {
		if request.Rank < 1 || request.Rank > keys {
			t.Fatalf("drew rank %d of %d", request.Rank, keys)
		}
		visit(request.Rank)
	}
}

func TestZipfFollowsItsLaw(t *testing.T) {
	const draws = 200_000
	for _, c := range []struct {
		keys     int64
		exponent float64
	}{{200, 0}, {200, 0.5}, {200, 0.99}, {200, 1 - 1e-12}, {200, 1}, {200, 1 + 1e-12}, {200, 1.3}, {30, 2}, {5, 5}, {2, 1}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			observed, expected := make([]float64, c.keys), make([]float64, c.keys)
			drawZipf(t, c.keys, c.exponent, draws, func(rank int64) { observed[rank-1]++ })
			var total float64
			for i := range expected {
				expected[i] = math.Pow(float64(i+1), -c.exponent)
				total += expected[i]
			}
			for i := range expected {
				expected[i] *= draws / total
			}
			wantFit(t, observed, expected)
		})
	}
}

func TestZipfGivesTheTopKeyItsShare(t *testing.T) {
	const draws = 400_000
	var top float64
	drawZipf(t, 1000, 0.99, draws, func(rank int64) {
		if rank == 1 {
			top++
		}
	})
	wantNear(t, "the top key's share", top/draws, 0.129, 0.002)
}

func TestZipfIsRightInTheFarTail(t *testing.T) {
	const draws, octaves = 200_000, 39
	observed, expected := make([]float64, octaves), make([]float64, octaves)
	drawZipf(t, 1<<octaves-1, 1, draws, func(rank int64) { observed[bits.Len64(uint64(rank))-1]++ })
	law := newPowerLaw(1)
	for i := range expected {
		expected[i] = draws * (law.total(2<<i-1) - law.total(1<<i-1)) / law.total(1<<octaves-1)
	}
	wantFit(t, observed, expected)
}

func TestZipfAtTheExtremes(t *testing.T) {
	const draws = 5000
	for _, keys := range []int64{1, 1e9, maxKeys} {
		for _, exponent := range []float64{0, 0.5, 1, 60, math.MaxFloat64} {
			var mean float64
			drawZipf(t, keys, exponent, draws, func(rank int64) { mean += float64(rank) / draws })
			what := fmt.Sprintf("the mean of %d ranks at exponent %v", keys, exponent)
			switch {
			case keys == 1 || exponent >= 60:
				wantNear(t, what, mean, 1, 1e-9)
			case exponent < 1:
				wantNear(t, what, mean/float64(keys), (1-exponent)/(2-exponent), 0.02)
			default:
				wantNear(t, what, mean/float64(keys), 1/math.Log(float64(keys)), 0.01)
			}
		}
	}
}

func TestTotalWeightMatchesThePlainSum(t *testing.T) {
	for _, exponent := range []float64{0, 0.3, 1, 1.000001, 2.5} {
		var sum float64
		for rank := 50_000.0; rank >= 1; rank-- {
			sum += math.Pow(rank, -exponent)
		}
		wantNear(t, fmt.Sprint("the total at ", exponent), newPowerLaw(exponent).total(50_000)/sum, 1, 1e-11)
	}
}

func TestSteadyRate(t *testing.T) {
	catalog := open(t, 100_000, "k${n}")
	browse := Workload{Type: Zipf, Exponent: 1, Rate: 20_000}
	surge := Workload{Type: Zipf, Exponent: 1, Rate: 9000, At: 5 * second}
	rampUp := Workload{Type: Zipf, Stages: []Stage{{Rate: 100_000, Over: second}}}
	hot := Workload{Type: HotKey, Key: "k7", Rate: 500}

	wantNear(t, "k7", SteadyRate([]Workload{hot, surge, browse}, catalog, 1)(7), 236.3, 0.05)
	wantNear(t, "k7 at half scale", SteadyRate([]Workload{browse}, catalog, 0.5)(7), 118.16, 0.05)
	wantNear(t, "k7 with a uniform ramp", SteadyRate([]Workload{browse, rampUp}, catalog, 1)(7), 237.3, 0.05)
	wantNear(t, "an absent key", SteadyRate([]Workload{browse}, catalog, 1)(0), 0, 0)
	wantNear(t, "the first of 10^9", SteadyRate([]Workload{browse}, open(t, 1e9, ""), 1)(1), 20_000/21.3004815023, 1e-6)
	if SteadyRate([]Workload{hot, {Type: Zipf, Rate: closedLoop}}, catalog, 1) != nil {
		t.Error("got a steady rate without a zipf workload at a rate")
	}
}
