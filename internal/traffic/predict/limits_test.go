package predict

import (
	"strconv"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/resource"
	"github.com/cachedrill/cachedrill/internal/shop/model"
	"github.com/cachedrill/cachedrill/workloads"
)

// One key that is read 1,000 times a second has closed forms.
func TestLimitsOfOneHotKey(t *testing.T) {
	const never = 0
	shardOf := func(id string) int { return map[string]int{"k1#1": 1}[id] }
	shardLost := Loss{Shards: []int{0}}
	for _, test := range []struct {
		name     string
		hardware Hardware
		copies   map[string]int
		loss     Loss
		resource resource.Resource
		want     float64
	}{
		{"a lookup for each entry", Hardware{MaxOps: 10_000}, nil, Loss{}, resource.Cache, 5},
		{"read from a replica too", Hardware{MaxOps: 10_000, ReadReplicas: 1}, nil, Loss{}, resource.Cache, 10},
		{"split over two shards", Hardware{MaxOps: 10_000}, map[string]int{"k1": 2}, Loss{}, resource.Cache, 10},
		{"kept in each server", Hardware{MaxOps: 10_000, Servers: 8, LocalTTL: time.Second}, nil, Loss{}, resource.Cache, never},
		{"bytes", Hardware{Bandwidth: 12e6}, nil, Loss{}, resource.Network, 3},
		{"workers", Hardware{Workers: 40, PageTime: 9 * time.Millisecond, RoundTrip: time.Millisecond}, nil, Loss{}, resource.Servers, 4},
		{"no miss", Hardware{}, nil, Loss{}, resource.Database, never},
		{"the shard lost", Hardware{}, nil, shardLost, resource.Database, 0.5},
		{"a replica too", Hardware{Replicas: 2}, nil, Loss{Shards: []int{0}, Replicas: 1}, resource.Database, 0.25},
		{"single-flight on few servers", Hardware{FillersIfLost: 9}, nil, shardLost, resource.Database, never},
		{"single-flight on many", Hardware{FillersIfLost: 20}, nil, shardLost, resource.Database, 1},
		{"workers that wait for queries", Hardware{Workers: 10}, nil, shardLost, resource.Servers, 0.25},
	} {
		entry := Entry{TTL: clock.Forever, QueryTime: 20 * time.Millisecond, Sent: 2000, ShardOf: shardOf}
		system := System{Shards: 2, Entries: []Entry{entry, entry}, Ceiling: 1000, QueryTime: entry.QueryTime, Copies: test.copies, Hardware: test.hardware}
		got := float64(never)
		for _, limit := range NewTraffic(Load{hot("k1", 1000)}, numbered(10), system).Limits(test.loss) {
			if limit.Resource == test.resource {
				got = limit.Scale
			}
		}
		near(t, test.name, got, test.want, test.want*0.002)
	}
}

func TestTheDatabaseIsFullAtItsLimit(t *testing.T) {
	catalog, system := numbered(100_000), referenceShop()
	system.MaxEntries = 20_000
	limit := NewTraffic(Load{zipf(1000, 1)}, catalog, system).Limits(Loss{})[0]
	load := Load{zipf(1000, 1)}
	load[0].Rate *= workloads.Rate(limit.Scale)
	near(t, "the rate of queries", Predict(load, catalog, system).Queries, system.Ceiling, 0.01*system.Ceiling)
}

func BenchmarkLimitsOfAFullSizeShop(b *testing.B) {
	for name, memory := range map[string]int64{"roomy": 13 << 30, "evicting": 1 << 30} {
		system := System{Shards: 12, ShardMemory: memory, Ceiling: 16_000, QueryTime: 3 * time.Millisecond,
			Hardware: Hardware{MaxOps: 200_000, Bandwidth: 1e9, Servers: 60, Workers: 12_000, RoundTrip: time.Millisecond}}
		for i, ttl := range []time.Duration{time.Hour, 5 * time.Second, 6 * time.Hour, time.Minute} {
			system.Entries = append(system.Entries, Entry{TTL: ttl, QueryTime: system.QueryTime, Sent: 4000, Stored: 5000,
				ShardOf: func(id string) int { return model.ShardOf(id+strconv.Itoa(i), 12) }})
		}
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				NewTraffic(Load{zipf(150_000, 0.9)}, numbered(5_000_000), system).Limits(Loss{})
			}
		})
	}
}
