package workloads

import (
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

func wantProblem(t *testing.T, err error, key, words string) {
	t.Helper()
	all := problem.All(err)
	if len(all) != 1 || all[0].Key != key || !strings.Contains(all[0].Message, words) || !strings.Contains(all[0].Message, "; ") {
		t.Errorf("got %v; want one problem at %s with %q and a remedy", err, key, words)
	}
}

func TestValidateRefuses(t *testing.T) {
	catalog := open(t, 1000, "k${n}")
	for _, c := range []struct {
		workload   Workload
		key, words string
	}{
		{Workload{Type: "zpif", Rate: 1}, "type", `"zipf"`},
		{Workload{Type: Zipf, Rate: 1, Arrivals: "burst"}, "arrivals", "burst"},
		{Workload{Type: Zipf, Rate: 1, Exponent: -1}, "exponent", "from 0"},
		{Workload{Type: Zipf, Rate: 1, Exponent: math.NaN()}, "exponent", "NaN"},
		{Workload{Type: Zipf, Rate: 1, Exponent: math.Inf(1)}, "exponent", "Inf"},
		{Workload{Type: Zipf}, "rate", "nothing is sent"},
		{Workload{Type: Zipf, Rate: MaxRate + 1}, "rate", "5,000,000/s"},
		{Workload{Type: Zipf, Rate: 1, At: 10 * second}, "at", "end of the run"},
		{Workload{Type: Zipf, Rate: 1, Connections: 4}, "connections", "closed loop"},
		{Workload{Type: Zipf, Rate: closedLoop}, "connections", "needs"},
		{Workload{Type: Zipf, Rate: closedLoop, Connections: 1e6}, "connections", "limit"},
		{Workload{Type: Zipf, Rate: closedLoop, Connections: 1, Stages: []Stage{{1, second}}}, "stages", "closed loop"},
		{Workload{Type: Zipf, Stages: []Stage{{1, second}, {closedLoop, second}}}, "stages.1.rate", "max"},
		{Workload{Type: Zipf, Stages: []Stage{{0, 10 * second}, {5, second}}}, "stages", "stays at 0/s"},
		{Workload{Type: HotKey, Rate: 1}, "key", "needs"},
		{Workload{Type: HotKey, Rate: 1, Key: "k1001"}, "key", "add absent: true"},
		{Workload{Type: HotKey, Rate: 1, Key: "k7", Absent: true}, "key", "remove absent"},
		{Workload{Type: HotKey, Rate: 1, Key: "a\nb", Absent: true}, "key", "not text"},
		{Workload{Type: HotKey, Rate: 1, Keys: []string{"k1", "k1"}}, "keys.1", "twice"},
		{Workload{Type: HotKey, Rate: 1, Key: "k2", Keys: []string{"k1"}}, "keys", "both"},
		{Workload{Type: Write}, "key", "needs"},
		{Workload{Type: Write, Key: "7"}, "key", `"k1" to "k1000"`},
		{Workload{Type: Write, Key: "k7", Top: 3}, "top", "keep one"},
		{Workload{Type: Write, Top: -3}, "top", "1 or more"},
		{Workload{Type: Write, Sample: 1001}, "sample", "only 1,000"},
		{Workload{Type: Write, Top: 100_001}, "top", "100,000"},
		{Workload{Type: Write, Top: 5, At: 8 * second, For: 3 * second}, "for", "at most 2s"},
		{Workload{Type: Write, Top: 5, Rate: closedLoop, Connections: 1}, "rate", "closed loop"},
	} {
		c.workload.Name = "w"
		wantProblem(t, c.workload.Validate(catalog, 10*second), c.key, c.words)
	}
	wantProblem(t, Workload{Type: HotKey, Key: "any", Rate: 1}.Validate(nil, second), "name", "no name")
}

func TestOpenRefuses(t *testing.T) {
	for _, c := range []struct {
		keys       Keys
		key, words string
	}{
		{Keys{}, "count", "from 1 up"},
		{Keys{Count: maxKeys + 1}, "count", "1,000,000,000,000"},
		{Keys{Count: 1, Format: "k${id}"}, "format", "no ${n}"},
		{Keys{Count: 1, Format: "${n}-${n}"}, "format", "more than one"},
		{Keys{Count: 1, Format: "${env:X}${n}"}, "format", "more than one"},
		{Keys{Count: 1, Format: "${n:99999999999999999999}"}, "format", "1 to 18"},
		{Keys{Count: 1, Format: "${n}\r"}, "format", "not text"},
	} {
		_, err := c.keys.Open()
		wantProblem(t, err, c.key, c.words)
	}
}

func TestIDsAndRanksCorrespond(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		catalog := open(t, maxKeys, rapid.StringMatching(`[a-z0-9é{]{0,3}\$\{n(:[1-9])?\}[0-9}/]{0,2}`).Draw(t, "format"))
		rank := rapid.Int64Range(1, maxKeys).Draw(t, "rank")
		if got, found := catalog.Rank(catalog.ID(rank)); !found || got != rank {
			t.Fatalf("%q has rank %d, want %d", catalog.ID(rank), got, rank)
		}
	})
	padded := open(t, 5000, "k${n:3}")
	if got := padded.ID(7) + " " + padded.ID(1234); got != "k007 k1234" {
		t.Errorf("got %s", got)
	}
	for _, id := range []string{"", "k", "007", "k7", "k0007", "k000", "k+07", "k5001", "k007 ", "k18446744073709551623"} {
		if rank, found := padded.Rank(id); found {
			t.Errorf("%q has rank %d", id, rank)
		}
	}
}

func TestRateText(t *testing.T) {
	for text, want := range map[string]string{"500/s": "500/s", "30/m": "30/m", "120/m": "2/s", "7/h": "7/h", "0.0001/s": "0.0001/s", "MAX": "max"} {
		var rate Rate
		if err := rate.UnmarshalText([]byte(text)); err != nil {
			t.Fatal(err)
		}
		if got, _ := rate.MarshalText(); string(got) != want {
			t.Errorf("%q came back as %q, want %q", text, got, want)
		}
	}
	for _, text := range []string{"500", "-1/s", "inf/s", "fast"} {
		if err := new(Rate).UnmarshalText([]byte(text)); err == nil {
			t.Errorf("accepted %q", text)
		}
	}
}
