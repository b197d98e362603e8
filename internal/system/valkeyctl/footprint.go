package valkeyctl

import (
	"strconv"
	"strings"
	"sync"

	"github.com/valkey-io/valkey-go"
)

// footprint is what cachedrill's commands on the application's keys have added to one server's INFO.
// Watching 100,000 keys expire would otherwise pass for that many hits, spread evenly over the shards.
type footprint struct {
	// turn keeps an INFO from falling between a batch and its count, after which a counter would go down.
	turn sync.RWMutex

	mu    sync.Mutex
	runID string
	added map[string]int64
}

func (c *Control) footprintOn(address string) *footprint {
	f, _ := c.footprints.LoadOrStore(address, &footprint{added: map[string]int64{}})
	return f.(*footprint)
}

// inBulk reports whether faults send the command for many keys at once.
func inBulk(command string) bool {
	return command == "PEXPIRETIME" || command == "PEXPIREAT" || command == "UNLINK"
}

// count notes the replies to one command of those sent in bulk. Only they are numbers.
func (f *footprint) count(command string, results []valkey.ValkeyResult) {
	const noEntry = -2
	var calls, misses int64
	for i := range results {
		if reply, err := results[i].ToMessage(); err == nil && reply.IsInt64() {
			calls++
			if n, _ := reply.AsInt64(); n == noEntry {
				misses++
			}
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.added["cmdstat_"+strings.ToLower(command)] += calls
	if command == "PEXPIRETIME" { // a lookup for a write counts as neither
		f.added["keyspace_hits"] += calls - misses
		f.added["keyspace_misses"] += misses
	}
}

// removeFrom takes the footprint out of the counters, unless the server has reset them.
func (f *footprint) removeFrom(fields info) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.runID != "" && f.runID != fields["run_id"] {
		clear(f.added)
	}
	f.runID = fields["run_id"]
	for name, added := range f.added {
		// A counter is the whole field, or the first part of "calls=7,usec=20".
		digits, _, _ := strings.Cut(strings.TrimPrefix(fields[name], "calls="), ",")
		if total, err := strconv.ParseInt(digits, 10, 64); err != nil || total < added {
			delete(f.added, name)
		} else {
			fields[name] = strings.Replace(fields[name], digits, strconv.FormatInt(total-added, 10), 1)
		}
	}
}

// othersInfo is all of a server's INFO, less the footprint.
func (c *Control) othersInfo(address string) (info, error) {
	f := c.footprintOn(address)
	f.turn.RLock()
	defer f.turn.RUnlock()
	fields, err := c.observers.info(address, "all")
	if err == nil {
		f.removeFrom(fields)
	}
	return fields, err
}
