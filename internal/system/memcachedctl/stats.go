package memcachedctl

import (
	"cmp"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/control/keyname"
)

// footprint is what cachedrill's own commands have added to the server's counters. A flush
// of 100,000 keys by name would otherwise pass for that many requests of the application's.
type footprint struct {
	// mu keeps stats from being read between a command and its counting. The next reading would then be lower, as if reset.
	mu    sync.Mutex
	runID string
	added map[string]int64
}

// record calls send, which adds to the footprint, or takes it out of a reading.
func (f *footprint) record(conn *conn, send func(added map[string]int64) error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.runID != conn.identity.RunID {
		f.runID, f.added = conn.identity.RunID, map[string]int64{}
	}
	return send(f.added)
}

// requestCounters together count each read and write of a key once.
var requestCounters = []string{"cmd_get", "cmd_set", "cmd_touch", "delete_hits", "delete_misses", "incr_hits", "incr_misses", "decr_hits", "decr_misses"}

func (c *Control) statsLessFootprint() (stats fields, err error) {
	err = c.read(func(conn *conn) error {
		return c.footprint.record(conn, func(added map[string]int64) error {
			stats, err = conn.stats("stats")
			if err != nil {
				return err
			}
			for name, own := range added {
				if stats.number(name) < own {
					delete(added, name) // someone has reset the counters
				} else {
					stats[name] = strconv.FormatInt(stats.number(name)-own, 10)
				}
			}
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	var requests int64
	for _, name := range requestCounters {
		requests += stats.number(name)
	}
	stats[driver.RequestsField] = strconv.FormatInt(requests, 10)
	return stats, nil
}

// Stats implements driver.StatsReader.
func (c *Control) Stats() (driver.NodeStats, error) {
	stats, err := c.statsLessFootprint()
	if err != nil {
		return nil, err
	}
	return driver.NodeStats{c.server.address(): stats}, nil
}

// Requests implements control.CacheTraffic.
func (c *Control) Requests(int) (int64, error) {
	stats, err := c.statsLessFootprint()
	return stats.number(driver.RequestsField), err
}

// Entries implements control.Cache. The server goes on counting an expired entry until it reclaims it.
func (c *Control) Entries(int) (int64, error) {
	stats, err := c.statsLessFootprint()
	return stats.number("curr_items"), err
}

// entrySearch bounds the search for one entry, on a server that nobody reads.
const entrySearch = 200 * time.Millisecond

// InUse implements control.CacheUse.
func (c *Control) InUse(_ int, pattern string) (bool, error) {
	stats, err := c.statsLessFootprint()
	if err != nil {
		return false, err
	}
	lookups := stats.number("cmd_get") + stats.number("cmd_touch")
	c.mu.Lock()
	first, asked := c.firstLookups[stats.runID()]
	if !asked {
		c.firstLookups[stats.runID()] = lookups
	}
	c.mu.Unlock()
	found := asked && lookups != first
	if !found {
		// Either sign will do, so a server that does not list its keys still has the other.
		_, _ = c.list(entrySearch, func(key string) bool {
			found = keyname.Matches(cmp.Or(pattern, "*"), key)
			return !found
		})
	}
	return found, nil
}

func (c *conn) node(address string) (control.Node, error) {
	stats, err := c.stats("stats")
	if err != nil {
		return control.Node{Address: address}, err
	}
	settings, err := c.stats("stats settings")
	policy := "allkeys-lru"
	if settings["evictions"] == "off" {
		policy = "noeviction"
	}
	return control.Node{
		Address: address, Identity: c.identity, RunID: c.identity.RunID, Uptime: stats.uptime(), Memcached: true,
		MaxMemory: stats.number("limit_maxbytes"), UsedMemory: stats.number("bytes"), Policy: policy,
		Evicted: stats.number("evictions"), Refused: stats.number("store_no_memory"),
	}, err
}

func (c *Control) node(through route) (node control.Node, err error) {
	node.Address = c.server.address()
	err = through(func(conn *conn) error {
		node, err = conn.node(node.Address)
		return err
	})
	return node, err
}

// route is Control.read or Control.act.
type route = func(use func(*conn) error) error

// Primary implements control.CacheNodes.
func (c *Control) Primary(int) (control.Node, error) { return c.node(c.act) }

// Node implements control.CacheNodes.
func (c *Control) Node(address string) (control.Node, error) {
	if address != c.server.address() {
		return control.Node{}, errors.New(address + " is not in cache.url")
	}
	return c.node(c.read)
}

// Healthy implements control.CacheNodes. memcached has no replicas.
func (c *Control) Healthy(int) (int, error) {
	_, err := c.Primary(0)
	return 1, err
}
