package predict

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
	"github.com/cachedrill/cachedrill/internal/traffic/keyfile"
	"github.com/cachedrill/cachedrill/workloads"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func numbered(count int64) *workloads.Catalog {
	return must(workloads.Keys{Count: count, Format: "k${n}"}.Open())
}

func zipf(rate workloads.Rate, exponent float64) workloads.Workload {
	return workloads.Workload{Type: workloads.Zipf, Rate: rate, Exponent: exponent}
}

func hot(id string, rate workloads.Rate) workloads.Workload {
	return workloads.Workload{Type: workloads.HotKey, Key: id, Rate: rate}
}

func referenceShop() System {
	return System{TTL: 600 * time.Second, Ceiling: 1000, Shards: 4, ShardOf: func(id string) int { return model.ShardOf(shop.CacheKey(id), 4) }}
}

func near(t interface{ Errorf(string, ...any) }, what string, got, want, within float64) {
	if !(math.Abs(got-want) <= within) {
		t.Errorf("%s is %.6g, want %.6g ± %.2g", what, got, want, within)
	}
}

func TestReferenceFigures(t *testing.T) {
	catalog, load := numbered(100_000), Load{zipf(20_000, 1)}
	readsUpTo := func(least, most int64) float64 {
		return Predict(load, catalog, System{TTL: time.Second, Shards: 2, ShardOf: func(id string) int {
			if rank, _ := catalog.Rank(id); least <= rank && rank <= most {
				return 0
			}
			return 1
		}}).Shards[0].Reads
	}
	near(t, "the share of the top 10,000", readsUpTo(1, 10_000)/20_000, 0.8096, 0.0001)
	near(t, "the rate of k7", readsUpTo(7, 7), 236.3, 0.1)

	p := Predict(load, catalog, referenceShop())
	near(t, "the rate of shard B", p.Shards[1].Reads, 4539, 1)
	near(t, "the rate of misses", p.Queries, 158.8, 0.1)
	near(t, "the hit ratio", p.HitRatio, 0.9921, 0.0001)

	sale := Predict(append(load, hot("k7", 12_000)), catalog, referenceShop())
	near(t, "the demand with shard B lost", sale.Shards[1].QueriesIfLost, 16_500, 200)

	for entries, want := range map[int64]float64{10_000: 0.737, 20_000: 0.812, 50_000: 0.918} {
		system := referenceShop()
		system.MaxEntries = entries
		p := Predict(load, catalog, system)
		near(t, fmt.Sprint("the hit ratio at ", entries), p.HitRatio, want, 0.002)
		near(t, "the entries", p.Entries, float64(entries), 1)
	}
}

// Evenly read keys have closed forms.
func TestEvenKeys(t *testing.T) {
	catalog, load := numbered(1_000_000_000), Load{zipf(1_000_000, 0)}
	p := Predict(load, catalog, System{TTL: clock.Forever, MaxEntries: 250_000_000})
	near(t, "the hit ratio with room for a quarter", p.HitRatio, 0.25, 1e-5)

	p = Predict(load, catalog, System{TTL: 9000 * time.Second, Ceiling: 500_000})
	near(t, "the hit ratio with nine reads in a lifetime", p.HitRatio, 0.9, 1e-9)
	near(t, "the first second", p.Cold.FirstSecond, -1e9*math.Expm1(-0.001), 1)
	near(t, "the time to halve the misses", p.Cold.Over.Seconds(), 1000*math.Ln2, 0.01)
	near(t, "the time to fill half at the ceiling", p.Cold.AtCeiling.Seconds(), 1000, 0.01)

	for ceiling, want := range map[float64]time.Duration{0: 0, 99_000: clock.Forever, 2e6: 0} {
		if got := Predict(load, catalog, System{TTL: 9000 * time.Second, Ceiling: ceiling}).Cold.AtCeiling; got != want {
			t.Errorf("over a ceiling of %v for %v, want %v", ceiling, got, want)
		}
	}
}

func TestTailAgreesWithASumOverEveryKey(t *testing.T) {
	catalog := numbered(1_000_000)
	load := Load{zipf(5000, 0.6), zipf(3000, 1.2), zipf(1000, 0.6), hot("k900000", 700)}
	rateOf, system := workloads.SteadyRate(load[:3], catalog, 1), referenceShop()
	var misses, first, second float64
	for rank := int64(1); rank <= catalog.Len(); rank++ {
		rate := rateOf(rank)
		if rank == 900_000 {
			rate += 700
		}
		misses, first = misses+rate/(1+600*rate), first+1-math.Exp(-rate)
		if system.ShardOf(catalog.ID(rank)) == 1 {
			second += rate
		}
	}
	p := Predict(load, catalog, system)
	near(t, "the rate of misses", p.Queries, misses, misses*1e-4)
	near(t, "the first second", p.Cold.FirstSecond, first, first*1e-4)
	near(t, "the rate of shard B", p.Shards[1].Reads, second, second*2e-3)
}

func TestWeightsMayJumpInTheTail(t *testing.T) {
	const heavy, light = head + 500, 20_000
	var text strings.Builder
	text.WriteString("id,views\n")
	for n := range heavy + light {
		fmt.Fprintf(&text, "k%d,%d\n", n, map[bool]int{true: 1, false: 9}[n < light])
	}
	path := filepath.Join(t.TempDir(), "keys.csv")
	if err := os.WriteFile(path, []byte(text.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	catalog := must(workloads.Keys{File: path, Options: keyfile.Options{Column: "id", Weight: "views"}}.Open())
	p := Predict(Load{zipf(9*heavy+light, 1)}, catalog, System{TTL: time.Second})
	near(t, "the rate of misses", p.Queries, heavy*0.9+light*0.5, 0.01)
}

func TestAbsentKeys(t *testing.T) {
	catalog, system := numbered(1), System{TTL: clock.Forever}
	load := Load{zipf(10, 1), hot("gone", 500), {Type: workloads.Enumeration, Rate: 300}}
	p := Predict(load, catalog, system)
	near(t, "the queries", p.Queries, 800, 1e-6)
	near(t, "the hit ratio of existing keys", p.HitRatio, 1, 0)

	system.AbsentTTL = time.Minute
	p = Predict(load, catalog, system)
	near(t, "the queries with negative caching", p.Queries, 300+1.0/60, 1e-4)
	near(t, "the entries with negative caching", p.Entries, 18_002, 0.01)
}

func TestFiguresStayInRange(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		catalog := numbered(rapid.Int64Range(1, 2000).Draw(t, "keys"))
		load := Load{zipf(workloads.Rate(rapid.Float64Range(1e-3, 5e6).Draw(t, "rate")), rapid.Float64Range(0, 200).Draw(t, "exponent"))}
		system := referenceShop()
		system.TTL = time.Duration(rapid.Int64Range(1, math.MaxInt64).Draw(t, "ttl"))
		unlimited := Predict(load, catalog, system)
		system.MaxEntries = rapid.Int64Range(1, 3000).Draw(t, "entries")
		p, reads := Predict(load, catalog, system), 0.0
		for _, shard := range p.Shards {
			reads += shard.Reads
		}
		near(t, "the shards' sum", reads, load.Rate(), load.Rate()*1e-6)
		near(t, "the queries", p.Queries, (1-p.HitRatio)*load.Rate(), load.Rate()*1e-6)
		if !(p.HitRatio >= 0 && p.HitRatio <= unlimited.HitRatio+1e-9 && p.Entries <= float64(system.MaxEntries)*1.001 && p.Cold.Over >= 0) {
			t.Errorf("%+v, and without a limit %+v", p, unlimited)
		}
	})
}

// The stay of a key that is read once in months overflows long before e^(rate × idle) does.
func TestRareKeysLifetimeIsANumber(t *testing.T) {
	const rate = 1e-7
	for _, ttl := range []float64{1e10, math.Inf(1)} {
		for reads := 1.0; reads < 800; reads++ {
			idle := reads / rate
			if stay := lifetime(rate, ttl, idle); !(stay >= idle && stay <= ttl*(1+1e-9)) {
				t.Fatalf("with a TTL of %g s and eviction after %g s, an entry stays %g s", ttl, idle, stay)
			}
		}
	}
}

func TestLoads(t *testing.T) {
	catalog, sale, late := numbered(100), hot("k7", 0), zipf(0, 1)
	sale.At, sale.Stages = 10*time.Second, []workloads.Stage{{Rate: 900, Over: 5 * time.Second}, {Rate: 0, Over: 0}}
	late.At, late.Stages = 12*time.Second, []workloads.Stage{{Rate: 50, Over: time.Second}}
	scan := workloads.Workload{Type: workloads.Scan, Rate: 5000, Repeat: true}
	for _, c := range []struct {
		name string
		list []workloads.Workload
		want []float64
	}{
		{"flat", []workloads.Workload{zipf(100, 1), scan}, []float64{200}},
		{"a ramp that ends in a drop", []workloads.Workload{zipf(100, 1), sale}, []float64{200, 2000}},
		{"a catalog that starts late, from nothing", []workloads.Workload{late, sale}, []float64{820, 1900}},
		{"no catalog", []workloads.Workload{sale, scan, zipf(workloads.Rate(math.Inf(1)), 1)}, nil},
	} {
		loads := Loads(c.list, catalog, time.Minute, 2)
		if len(loads) != len(c.want) {
			t.Fatalf("%s: %d loads, want %v", c.name, len(loads), c.want)
		}
		for i, load := range loads {
			near(t, c.name, load.Rate(), c.want[i], 0.01)
		}
	}
}

func BenchmarkBillionKeys(b *testing.B) {
	catalog, system := numbered(1_000_000_000), referenceShop()
	system.MaxEntries, system.Ceiling = 1_000_000, 15_000
	for b.Loop() {
		Predict(Load{zipf(20_000, 1)}, catalog, system)
	}
}
