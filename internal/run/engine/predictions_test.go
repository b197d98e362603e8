package engine

import (
	"bytes"
	"math"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/traffic/predict"
	"github.com/cachedrill/cachedrill/results"
)

// Fills are quick and the pool is wide, as the arithmetic assumes.
const predictedShop = `
duration: 20s
shop: {ttl: 2s, database: {connections: 200, query_time: 100us}}
keys: {count: 2000, format: "k${n}"}
workloads:
  - {name: catalog, type: zipf, exponent: 0.8, rate: 1000/s}
`

// missesOf simulates p, and returns its prediction and the rate of misses in a span.
func missesOf(t *testing.T, p *profile.Profile, from, to time.Duration) (predict.Prediction, float64) {
	t.Helper()
	var file bytes.Buffer
	if err := simulateInto(p, &file); err != nil {
		t.Fatal(err)
	}
	recording, err := results.Read(&file)
	if err != nil {
		t.Fatal(err)
	}
	var misses int64
	for _, cell := range recording.Cells {
		if cell.At >= from && cell.At < to {
			misses += cell.Due - cell.Hits
		}
	}
	load := predict.Loads(p.Workloads, p.Catalog(), p.Duration, 1)[0]
	return predict.Predict(load, p.Catalog(), connect.Assumptions(p, control.System{}).System), float64(misses) / (to - from).Seconds()
}

func agree(t *testing.T, predicted, simulated, within float64) {
	t.Helper()
	t.Logf("predicted %.1f/s, simulated %.1f/s", predicted, simulated)
	if !(math.Abs(predicted-simulated) <= within*predicted) {
		t.Errorf("they differ by more than %v%%", 100*within)
	}
}

func TestPredictedMissesAgreeWithTheSimulator(t *testing.T) {
	const lru = "shop.cache.policy=exact-lru"
	for name, set := range map[string][]string{
		"TTL":         nil,
		"LRU":         {"shop.ttl=none", "shop.cache.max_entries=400", lru},
		"TTL and LRU": {"shop.ttl=1s", "shop.cache.max_entries=300", lru},
		"mixed": {"shop.cache.max_entries=400", lru, "shop.defences=[negative-cache]", `workloads=[
			{name: a, type: zipf, exponent: 1.2, rate: 500/s}, {name: b, type: zipf, exponent: 0.5, rate: 200/s},
			{name: c, type: hot-key, keys: [k900, k901], rate: 200/s}, {name: d, type: enumeration, rate: 100/s}]`},
	} {
		t.Run(name, func(t *testing.T) {
			prediction, misses := missesOf(t, parse(t, predictedShop, set...), 4*time.Second, 20*time.Second)
			agree(t, prediction.Queries, misses, 0.04)
		})
	}
}

func TestPredictedFaultsAgreeWithTheSimulator(t *testing.T) {
	t.Run("cold", func(t *testing.T) {
		p := parse(t, predictedShop, "duration=1s", "shop.warm=none", "workloads.catalog.rate=5000/s")
		prediction, misses := missesOf(t, p, 0, time.Second)
		agree(t, prediction.Cold.FirstSecond, misses, 0.05)
	})
	t.Run("a lost shard", func(t *testing.T) {
		p := parse(t, predictedShop, "chaos=[{name: kill, type: kill-shard, shard: 1, at: 1s, for: 15s}]")
		prediction, misses := missesOf(t, p, 2*time.Second, 16*time.Second)
		agree(t, prediction.Shards[1].QueriesIfLost, misses, 0.04)
	})
}
