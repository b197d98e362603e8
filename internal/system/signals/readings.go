package signals

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/results"
)

// maxUnanswered is how often a part is asked that has never answered. A refusal may go into its log each time.
const maxUnanswered = 3

// NewReadings returns a function that asks a cache and a database about their use, for one task
// at a time. Either may be nil, and the function is nil if both are.
func NewReadings(cache driver.StatsReader, database driver.UseReader) func() results.Readings {
	if cache == nil && database == nil {
		return nil
	}
	var caches patient[results.CacheReading]
	var databases patient[results.DatabaseReading]
	if cache != nil {
		caches.ask = (&cacheUse{cache: cache, ownBytes: map[string]float64{}}).read
	}
	if database != nil {
		databases.ask = database.Use
	}
	return func() (readings results.Readings) {
		// Both are asked at once, so that one which hangs does not shift the other's moment.
		var asking sync.WaitGroup
		asking.Go(func() { readings.Caches = caches.read() })
		readings.Databases = databases.read()
		asking.Wait()
		return readings
	}
}

// patient gives up on a part that never answers, but not on one that has stopped.
type patient[Reading any] struct {
	ask      func() []Reading
	asked    int
	answered bool
}

func (p *patient[Reading]) read() []Reading {
	if p.ask == nil || !p.answered && p.asked == maxUnanswered {
		return nil
	}
	readings := p.ask()
	p.asked, p.answered = p.asked+1, p.answered || len(readings) > 0
	return readings
}

// cacheUse reads Valkey's INFO or memcached's stats.
type cacheUse struct {
	cache driver.StatsReader
	// ownBytes is about what each node has sent in answer to these readings. On a quiet cache it would pass for large entries.
	ownBytes map[string]float64
}

func (c *cacheUse) read() (readings []results.CacheReading) {
	nodes, _ := c.cache.Stats() // the nodes that answered will do
	for _, address := range slices.Sorted(maps.Keys(nodes)) {
		reading := cacheReading(address, nodes[address])
		reading.BytesOut = max(reading.BytesOut-c.ownBytes[address], 0)
		for name, value := range nodes[address] {
			if name != driver.RequestsField {
				c.ownBytes[address] += float64(len(name) + len(value) + len(":\r\n"))
			}
		}
		readings = append(readings, reading)
	}
	return readings
}

// cacheReading takes each figure from the first of its names that the server has.
func cacheReading(address string, fields map[string]string) results.CacheReading {
	number := func(names ...string) float64 {
		for _, name := range names {
			text, there := infoField(fields, name)
			if there {
				n, _ := strconv.ParseFloat(text, 64) // a field in another form counts nothing
				return n
			}
		}
		return 0
	}
	reading := results.CacheReading{
		Name: address, Replica: fields["role"] == "slave", Commands: number(driver.RequestsField),
		Hits: number("keyspace_hits", "get_hits"), Misses: number("keyspace_misses", "get_misses"),
		BytesOut: number("total_net_output_bytes", "bytes_written"), Evictions: number("evicted_keys", "evictions"),
		Entries: int64(number("curr_items")), Memory: int64(number("used_memory", "bytes")), MaxMemory: int64(number("maxmemory", "limit_maxbytes")),
	}
	for name := range fields {
		if keyCount.MatchString(name + ".keys") {
			reading.Entries += int64(number(name + ".keys"))
		}
	}
	// Valkey runs commands on its main thread, and memcached on all of its threads.
	reading.Busy = number("used_cpu_user_main_thread", "used_cpu_user", "rusage_user") + number("used_cpu_sys_main_thread", "used_cpu_sys", "rusage_system")
	if reading.Busy > 0 {
		reading.Threads = cmp.Or(int(number("threads")), 1)
	}
	return reading
}
