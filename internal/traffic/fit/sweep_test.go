//go:build !race

package fit

import (
	"fmt"
	"testing"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
)

func TestSweepExponents(t *testing.T) {
	slow.Skip(t)
	for _, exponent := range []float64{0.7, 1, 1.3} {
		for seed := range uint64(3) {
			got := described(t, writeLog(t, zipfReads(seed, exponent, 10_000, 200_000, 200)), maxTracked)
			t.Logf("%v, seed %d: %v %+v", exponent, seed, got.Exponent, got.Zipf)
			near(t, "the exponent", got.Exponent, exponent, 0.05)
			if got.Requests != 200_000 || got.Zipf.Quality != Good || len(got.Surges)+len(got.Scans) > 0 {
				t.Errorf("plain traffic of exponent %v gave\n%s", exponent, got.Text())
			}
		}
	}
}

func TestSweepPlantedEvents(t *testing.T) {
	slow.Skip(t)
	unnumbered := func(i int) string { return fmt.Sprintf("/products/%x-1", i*7919) }
	got := described(t, writeLog(t,
		zipfReads(1, 1, 10_000, 200_000, 200),
		spread(20_000, 30, 50, 200, func(int) string { return product(499) }),
		spread(10_000, 80, 120, 200, product),
		spread(5_000, 150, 160, 200, unnumbered),
		spread(4_000, 0, 200, 404, func(i int) string { return product(1e6 + i) }),
	), maxTracked)
	t.Log("\n" + got.Text())
	if len(got.Surges) != 1 || got.Surges[0].Key != "/products/500" || len(got.Scans) != 2 || !got.Scans[0].InOrder || got.Scans[1].InOrder {
		t.Fatal("want one surge, a scan in order and a burst of once-only keys")
	}
	near(t, "the exponent", got.Exponent, 1, 0.05)
	near(t, "the surge's start", got.Surges[0].From, 30, 1)
	near(t, "the surge's end", got.Surges[0].To, 50, 1)
	near(t, "the surge's reads", got.Surges[0].Requests, 20_000, 400)
	near(t, "the scan's start", got.Scans[0].From, 80, 2)
	near(t, "the scan's reads", got.Scans[0].Requests, 10_000, 300)
	near(t, "the burst's reads", got.Scans[1].Requests, 5_000, 300)
	near(t, "the 404s", got.NotFound.Requests, 4_000, 0)
	near(t, "the repeated 404s", got.NotFound.Repeated, 0, 0)
}

func TestSweepSamplingAgreesWithCounting(t *testing.T) {
	slow.Skip(t)
	log := writeLog(t, zipfReads(1, 0.9, 200_000, 200_000, 100))
	exact, sampled := described(t, log, maxTracked), described(t, log, 5000)
	if exact.Sampling != 1 || sampled.Sampling < 10 || len(sampled.ranked) > 6000+maxBusy || len(sampled.Scans) > 0 {
		t.Fatalf("followed %d keys:\n%s", len(sampled.ranked), sampled.Text())
	}
	near(t, "the keys", sampled.Keys, float64(exact.Keys), 0.05*float64(exact.Keys))
	near(t, "the exponent", sampled.Exponent, 0.9, 0.05)
	for _, estimate := range sampled.HitRatios {
		for _, truth := range exact.HitRatios {
			if truth.Entries == estimate.Entries {
				near(t, fmt.Sprint("the hit ratio at ", truth.Entries), estimate.Ratio, truth.Ratio, 0.02)
			}
		}
	}
}

func TestSweepNothingIsFoundInPlainTraffic(t *testing.T) {
	slow.Skip(t)
	for _, keys := range []int{30, 100, 1000} {
		for _, exponent := range []float64{0, 1} {
			// All traffic rises tenfold for a while, which is no key's surge.
			got := described(t, writeLog(t, zipfReads(1, exponent, keys, 20_000, 100), zipfReads(2, exponent, keys, 20_000, 10)), maxTracked)
			if len(got.Surges)+len(got.Scans) > 0 {
				t.Errorf("%d keys of exponent %v gave\n%s", keys, exponent, got.Text())
			}
		}
	}
}
