package workloads

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// dealt returns the requests of all workers, taken from each in turn.
func dealt(t failer, w Workload, options Options, workers int) (all []sent) {
	t.Helper()
	var shares [][]sent
	for i := range workers {
		options.Share = Share{i, workers}
		shares = append(shares, drain(t, w, options))
		if gap := len(shares[0]) - len(shares[i]); gap < 0 || gap > 1 {
			t.Fatalf("worker %d has %d requests, and the first %d", i, len(shares[i]), len(shares[0]))
		}
	}
	for turn := range shares[0] {
		for _, share := range shares {
			if turn < len(share) {
				all = append(all, share[turn])
			}
		}
	}
	return all
}

func TestSharesAddUpToOneProcess(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := rapid.SampledFrom([]Workload{
			{Type: Zipf, Exponent: 1}, {Type: HotKey, Keys: []string{"k1", "k2"}}, {Type: Scan}, {Type: Scan, Repeat: true},
			{Type: Enumeration}, {Type: Enumeration, Pattern: `x\d{5}`},
		}).Draw(t, "workload")
		w.Name, w.Rate = "w", Rate(rapid.IntRange(1, 60).Draw(t, "rate"))
		w.Arrivals = rapid.SampledFrom([]Arrivals{Poisson, Even}).Draw(t, "arrivals")
		w.At = time.Duration(rapid.IntRange(0, 2).Draw(t, "at")) * second
		if rapid.Bool().Draw(t, "ramps") {
			w.Stages = []Stage{{Rate: 100, Over: second}, {Rate: 0, Over: second}}
		}
		options := Options{Catalog: open(t, rapid.Int64Range(2, 150).Draw(t, "keys"), "k${n}"), Duration: 4 * second, Seed: rapid.Uint64().Draw(t, "seed")}
		one, many := drain(t, w, options), dealt(t, w, options, rapid.IntRange(1, 9).Draw(t, "workers"))
		drawn := w.Type == Zipf || w.Type == HotKey
		if !slices.EqualFunc(one, many, func(a, b sent) bool { return a == b || drawn && a.due == b.due }) {
			t.Fatalf("one process sends %v, and the workers %v", one, many)
		}
	})
}

func TestWorkersNeverEnumerateAnIDTwice(t *testing.T) {
	// The ring has 949 ids and the pattern passes over keys, so both run out.
	list := []Workload{
		{Name: "a", Type: Enumeration, Rate: 700}, {Name: "b", Type: Enumeration, Rate: 700},
		{Name: "c", Type: Enumeration, Rate: 200, Pattern: `k\d{3}`},
	}
	for _, list := range [][]Workload{list[:2], list} {
		options, seen := Options{Catalog: open(t, 50, "k${n:3}"), Duration: 2 * second, Workloads: list}, map[string]bool{}
		for _, w := range list {
			for _, request := range dealt(t, w, options, 7) {
				if _, exists := options.Catalog.Rank(request.id); exists || seen[request.id] {
					t.Fatalf("%s asks for %s, which exists or was asked for", w.Name, request.id)
				}
				seen[request.id] = true
			}
		}
		if len(seen) < 2500 {
			t.Errorf("only %d ids", len(seen))
		}
	}
}

func TestWorkersKeepTheMixAndDrawApart(t *testing.T) {
	const keys, workers = 20, 5
	w := Workload{
		Name: "w", Type: Zipf, Exponent: 1, Rate: 10_000, Arrivals: Even,
		Personas: []string{"a", "b", "c"}, Query: map[string][]string{"from": {"ads", "mail"}, "r": {"${random}"}},
	}
	ranks, personas, sources, queries := make([]float64, keys), make([]float64, 3), make([]float64, 2), map[string]bool{}
	orders := map[string]bool{}
	for i := range workers {
		var order []byte
		stream := w.Stream(Options{Catalog: open(t, keys, ""), Duration: second, Share: Share{i, workers}})
		for request := new(Request); stream.Next(request); {
			ranks[request.Rank-1]++
			personas[request.Persona]++
			sources[strings.Count(string(request.Query), "mail")]++
			queries[string(request.Query)], order = true, append(order, request.ID...)
		}
		orders[string(order)] = true
	}
	var harmonic float64
	for rank := range keys {
		harmonic += 1 / float64(rank+1)
	}
	var zipf []float64
	for rank := range keys {
		zipf = append(zipf, 10_000/harmonic/float64(rank+1))
	}
	wantFit(t, ranks, zipf)
	wantFit(t, personas, evenly(10_000, 3))
	wantFit(t, sources, evenly(10_000, 2))
	if len(queries) != 10_000 || len(orders) != workers {
		t.Errorf("%d different queries and %d orders of keys", len(queries), len(orders))
	}
}

func TestWorkersReplayEachLineOnce(t *testing.T) {
	var access, list strings.Builder
	for i := range batchRequests + 77 {
		fmt.Fprintf(&access, `192.0.2.1 - - [01/Mar/2025:10:00:%02d +0000] "GET /p/k%d HTTP/1.1" 200 1 "-" "-"`+"\n", i/50, i)
		fmt.Fprintf(&list, "k%d\n", i)
	}
	for name, c := range map[string]struct {
		text  string
		w     Workload
		scale float64
	}{
		"timed":       {access.String(), Workload{Pattern: "/p/${id}"}, 1},
		"scaled":      {access.String(), Workload{Pattern: "/p/${id}"}, 1.5},
		"at a rate":   {list.String(), Workload{Rate: 100}, 1},
		"closed loop": {list.String(), Workload{Rate: closedLoop, Connections: 8}, 1},
	} {
		w, file := c.w, filepath.Join(t.TempDir(), "log.txt")
		if err := os.WriteFile(file, []byte(c.text), 0o644); err != nil {
			t.Fatal(err)
		}
		w.Name, w.Type, w.Speed, w.Log.Log = name, Replay, 1, []string{file}
		var census Census
		if err := w.ReadLog(LogOptions{Duration: time.Minute, Census: &census}); err != nil {
			t.Fatal(name, err)
		}
		options := Options{Catalog: census.Catalog(), Duration: time.Minute, Scale: c.scale}
		if one, many := drain(t, w, options), dealt(t, w, options, 3); len(one) < batchRequests+77 || !slices.Equal(one, many) {
			t.Errorf("%s: the workers' %d requests are not one process's %d", name, len(many), len(one))
		}
	}
}

func TestWorkersThatCannotSendGetNoShare(t *testing.T) {
	for want, w := range map[string]Workload{
		"[4 0 0]": {Name: "w", Type: Write, Top: 4},
		"[5 4 0]": {Name: "w", Type: Scan, Rate: Rate(math.Inf(1)), Connections: 2},
	} {
		var counts []int
		var all []sent
		options := Options{Catalog: open(t, 9, ""), Duration: second}
		one := drain(t, w, options)
		for i := range 3 {
			options.Share = Share{i, 3}
			share := drain(t, w, options)
			counts, all = append(counts, len(share)), append(all, share...)
		}
		slices.SortFunc(all, func(a, b sent) int { return cmp.Compare(a.rank, b.rank) })
		if fmt.Sprint(counts) != want || !slices.Equal(all, one) {
			t.Errorf("%s: got %v as %v, want %s", w.Type, all, counts, want)
		}
	}
}
