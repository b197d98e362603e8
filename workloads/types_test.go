package workloads

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestHotKeysShareTheLoad(t *testing.T) {
	options := Options{Catalog: open(t, 100, "k${n}"), Duration: second}
	w := Workload{Name: "w", Type: HotKey, Keys: []string{"k1", "k2", "k3"}, Rate: 9000, Arrivals: Even}
	observed := make([]float64, 3)
	for _, request := range drain(t, w, options) {
		observed[request.rank-1]++
	}
	wantFit(t, observed, evenly(9000, 3))

	w = Workload{Name: "w", Type: HotKey, Key: "gone", Absent: true, Rate: 1, Arrivals: Even}
	if got := drain(t, w, options); !slices.Equal(got, []sent{{0, 0, "gone"}}) || !w.AsksForAbsent() {
		t.Errorf("an absent key gave %v", got)
	}
}

func TestEnumerationIsWellFormedAndScattered(t *testing.T) {
	w := Workload{Name: "bot", Type: Enumeration, Rate: 18_000, Arrivals: Even}
	wellFormed, observed := regexp.MustCompile(`^SKU-([1-9][0-9]{5})-x$`), make([]float64, 90)
	for _, request := range drain(t, w, Options{Catalog: open(t, 99_999, "SKU-${n:6}-x"), Duration: second}) {
		parts := wellFormed.FindStringSubmatch(request.id)
		if parts == nil {
			t.Fatalf("asked for %q", request.id)
		}
		n, _ := strconv.Atoi(parts[1])
		observed[n/10_000-10]++
	}
	wantFit(t, observed, evenly(18_000, 90))

	for _, request := range drain(t, w, Options{Catalog: open(t, 1000, ""), Duration: second}) {
		if _, err := strconv.ParseInt(request.id, 10, 32); err != nil {
			t.Fatal(err)
		}
	}
}

func TestEnumerationsNeverRepeatEvenWhenIDsRunOut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.SampledFrom([]int64{1, 500, 997, 998, 999, 1000, 2e9, maxKeys}).Draw(t, "count")
		format := rapid.SampledFrom([]string{"k${n}", "${n:3}", "${n:18}"}).Draw(t, "format")
		options := Options{Catalog: open(t, count, format), Duration: second, Seed: rapid.Uint64().Draw(t, "seed")}
		for i := range rapid.IntRange(1, 4).Draw(t, "workloads") {
			options.Workloads = append(options.Workloads, Workload{Name: fmt.Sprint("bot", i), Type: Enumeration, Rate: 600})
		}
		seen := map[string]bool{}
		for _, w := range options.Workloads {
			for _, request := range drain(t, w, options) {
				if _, exists := options.Catalog.Rank(request.id); exists || request.rank != 0 || seen[request.id] {
					t.Fatalf("%s exists or came twice", request.id)
				}
				seen[request.id] = true
			}
		}
	})
}

func TestScanReadsEveryKeyOnceAndEndsOnTime(t *testing.T) {
	// The second run ends just as the scan does.
	for _, duration := range []time.Duration{60 * second, 55 * second} {
		options := Options{Catalog: open(t, 10_000, "k${n}"), Duration: duration}
		w := Workload{Name: "w", Type: Scan, Rate: 1000, At: 45 * second}
		for _, w.Arrivals = range []Arrivals{Even, Poisson} {
			all := drain(t, w, options)
			if _, to := w.Span(options.Catalog, duration, 1); len(all) != 10_000 || to != 55*second {
				t.Fatalf("%s: %d requests until %s", w.Arrivals, len(all), to)
			}
			for i, request := range all {
				if request.id != fmt.Sprint("k", i+1) {
					t.Fatalf("request %d is for %s", i, request.id)
				}
			}
			wantNear(t, "the last read", all[len(all)-1].due.Seconds(), 54.99, 0.01)
		}
	}
}

func ranksIn(all []sent) (ranks []int64) {
	for _, request := range all {
		ranks = append(ranks, request.rank)
	}
	return ranks
}

func TestRepeatedScansAndWritesGoRound(t *testing.T) {
	options := Options{Catalog: open(t, 3, ""), Duration: second}
	for _, w := range []Workload{{Type: Scan, Repeat: true}, {Type: Write, Top: 3}} {
		w.Name, w.Rate, w.Arrivals = "w", 7, Even
		if got := ranksIn(drain(t, w, options)); !slices.Equal(got, []int64{1, 2, 3, 1, 2, 3, 1}) {
			t.Errorf("%s went %v", w.Type, got)
		}
	}
}

func TestWritesWithoutARate(t *testing.T) {
	options := Options{Catalog: open(t, 100, "k${n}"), Duration: 10 * second}
	w := Workload{Name: "w", Type: Write, Keys: []string{"k7", "k3"}, At: 2 * second}
	for length, secondDue := range map[time.Duration]time.Duration{0: 2 * second, 8 * second: 6 * second} {
		w.For = length
		if got := drain(t, w, options); !slices.Equal(got, []sent{{2 * second, 7, "k7"}, {secondDue, 3, "k3"}}) {
			t.Errorf("for %s: %v", length, got)
		}
		if from, to := w.Span(options.Catalog, options.Duration, 1); from != w.At || to != w.At+length {
			t.Errorf("for %s: span is %s to %s", length, from, to)
		}
		wantNear(t, "writes before", w.Expected(options.Catalog, options.Duration, 1, 0, w.At), 0, 0)
		wantNear(t, "writes after", w.Expected(options.Catalog, options.Duration, 1, w.At, secondDue+1), 2, 0)
	}
}

func TestSamplesAreDistinctEvenAndAnnounced(t *testing.T) {
	w := Workload{Name: "w", Type: Write, Sample: 5}
	options, observed := Options{Catalog: open(t, 20, ""), Duration: second}, make([]float64, 20)
	for options.Seed = range uint64(2000) {
		ranks := w.WrittenRanks(options.Catalog, options.Seed)
		if got := ranksIn(drain(t, w, options)); !slices.Equal(got, ranks) {
			t.Fatalf("wrote %v, announced %v", got, ranks)
		}
		slices.Sort(ranks)
		if len(slices.Compact(ranks)) != 5 {
			t.Fatalf("sampled %v", ranks)
		}
		for _, rank := range ranks {
			observed[rank-1]++
		}
	}
	wantFit(t, observed, evenly(10_000, 20))
}
