package assertions

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cachedrill/cachedrill/results"
)

// scraped is a 12s run whose signal n is known once a second, at a phase, over a window.
func scraped(kind results.SignalKind, phase, window time.Duration, read func(seconds float64) (value, of float64)) run {
	return newRun(12*sec).signal("n", kind, read).with(func(r *results.Recording) {
		r.Plan.Signals[len(r.Plan.Signals)-1].Resolution = max(sec, window)
		r.Samples["n"] = nil
		for at := phase - 2*sec; at < 14*sec+window; at += sec {
			value, of := read(at.Seconds())
			r.Samples["n"] = append(r.Samples["n"], results.Sample{At: at - window/2, Took: window, Value: value, Of: of})
		}
	})
}

// burst counts at a rate during the load, and at another between two moments.
func burst(rate, peak, from, to float64) func(float64) (float64, float64) {
	return func(s float64) (float64, float64) {
		return rate*min(max(s, 0), 12) + (peak-rate)*(min(max(s, from), to)-from), 0
	}
}

func TestScrapedCounters(t *testing.T) {
	counter := func(rate, peak, from, to float64) run {
		return scraped(results.Counter, 500*ms, 0, burst(rate, peak, from, to))
	}
	most := func(every time.Duration) Assertion { return Assertion{Metric: "n", Max: limit("1000/s"), Every: every} }
	least := Assertion{Metric: "n", Min: limit("1000/s"), Every: 4 * sec}
	until := Assertion{Metric: "n", Max: limit("1000/s"), Every: 4 * sec, To: new(8 * sec)}
	check(t, []expectation{
		{"room to spare", counter(500, 500, 0, 0), most(2 * sec), Pass, new(500.0), false, "resolution of 1s"},
		{"a spike split between two scrapes", counter(400, 1500, 4, 5), most(sec), Inconclusive, nil, false, "too coarse to tell"},
		{"a wider interval decides", counter(700, 700, 0, 0), most(4 * sec), Pass, new(700.0), false, ""},
		{"a steady breach", counter(1100, 1100, 0, 0), most(2 * sec), Fail, new(1100.0), false, ""},
		{"a spike", counter(100, 5000, 4, 6), most(2 * sec), Fail, nil, false, "from 4s to 6s"},
		{"a spike in the last half second", counter(100, 9000, 11.6, 12), most(2 * sec), Inconclusive, nil, false, ""},
		{"a spike next to the scope", counter(100, 90000, 8, 9), until, Inconclusive, nil, false, ""},
		{"samples that end early", counter(1, 1, 0, 0).dropSamples("n", 12*sec, 20*sec), most(2 * sec), Inconclusive, nil, false, "no samples after 11.5s"},
		{"a silence", counter(1, 1, 0, 0).dropSamples("n", 4*sec, 6*sec), most(0), Inconclusive, nil, false, "no samples from 3.5s to 6.5s"},
		{"a gap", counter(1, 1, 0, 0).failSamples("n", 4*sec, 5*sec), most(0), Inconclusive, nil, false, "status 503"},
		{"a min holds", counter(1400, 1400, 0, 0), least, Pass, nil, false, ""},
		{"idle time is not held against a min", counter(1050, 1050, 0, 0), least, Inconclusive, nil, false, ""},
		{"a min is broken", counter(900, 900, 0, 0), least, Fail, nil, false, ""},
	})
}

func TestAScrapedCounterNeverPassesABreach(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		from := rapid.Float64Range(0, 12).Draw(t, "from")
		total := burst(rapid.Float64Range(0, 1500).Draw(t, "rate"), rapid.Float64Range(0, 9000).Draw(t, "peak"), from, rapid.Float64Range(from, 12).Draw(t, "to"))
		every := rapid.SampledFrom([]float64{1, 2, 3, 4, 6}).Draw(t, "every")
		r := scraped(results.Counter, time.Duration(rapid.IntRange(0, 999).Draw(t, "phase"))*ms, 0, total)
		var verdict Verdict
		r.with(func(r *results.Recording) {
			verdict = Judge(r, []Assertion{{Metric: "n", Min: limit("200/s"), Max: limit("1000/s"), Every: toDuration(every)}}).Verdict
		})
		for at := 0.0; at < 12 && verdict == Pass; at += every {
			first, _ := total(at)
			last, _ := total(at + every)
			if rate := (last - first) / every; rate < 199.999 || rate > 1000.001 {
				t.Fatalf("passed with %v/s from %vs", rate, at)
			}
		}
	})
}

func TestScrapedRatiosAndSmoothedGauges(t *testing.T) {
	ratio := func(missing, from, to float64) run {
		return scraped(results.Ratio, 500*ms, 0, func(s float64) (float64, float64) {
			misses, _ := burst(2, missing, from, to)(s)
			all, _ := burst(100, 100, 0, 0)(s)
			return all - misses, all
		})
	}
	gauge := func(window time.Duration, at float64) run {
		return scraped(results.Gauge, 500*ms, window, func(s float64) (float64, float64) {
			if s == at {
				return 9, 0
			}
			return 1, 0
		})
	}
	hits, level := Assertion{Metric: "n", Min: limit("90%"), Every: 4 * sec}, Assertion{Metric: "n", Max: limit("5")}
	check(t, []expectation{
		{"a ratio holds", ratio(2, 0, 0), hits, Pass, nil, false, ""},
		{"a ratio falls", ratio(60, 4, 8), hits, Fail, nil, false, "from 4s to 8s"},
		{"misses at an edge", ratio(100, 3.7, 4), hits, Inconclusive, nil, false, "too coarse to tell"},
		{"a level holds", gauge(4*sec, -1), level, Pass, new(1.0), false, ""},
		{"a scraped level breaks", gauge(0, 5.5), level, Fail, new(9.0), false, ""},
		{"but not after the load", gauge(0, 12.5), level, Pass, new(1.0), false, ""},
		{"a smoothed level breaks", gauge(4*sec, 5.5), level, Fail, new(9.0), false, ""},
		{"a smoothed level shows the end late", gauge(4*sec, 13.5), level, Inconclusive, new(9.0), false, "outside the scope"},
		{"a level stops", gauge(0, -1).dropSamples("n", 9*sec, 20*sec), level, Inconclusive, nil, false, "no samples after 8.5s"},
	})
}

func TestMoreHitsThanLookupsIsNoRatio(t *testing.T) {
	r := newRun(10*sec).signal("hit_ratio", results.Ratio, func(s float64) (float64, float64) { return 60 * s, 40 * s })
	check(t, []expectation{{"misses given as lookups", r, Assertion{Metric: "hit_ratio", Min: limit("90%")}, Inconclusive, nothing, false, "more hits than lookups"}})
}

func TestAdviceOnACoarseSignal(t *testing.T) {
	plan := results.Plan{Duration: time.Minute, Signals: []results.Signal{{Name: "n", Kind: results.Counter, Resolution: 5 * sec}}}
	for every, want := range map[time.Duration]bool{sec: true, 5 * sec: false, 0: false} {
		got := Advise(Assertion{Metric: "n", Max: limit("1/s"), Every: every}, plan, nil)
		if strings.Contains(strings.Join(got, ""), "at least 20s") != want {
			t.Errorf("every %s: got %q", every, got)
		}
	}
}
