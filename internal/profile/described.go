package profile

import (
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/shop"
)

const mostShards = 1000

// cacheBlock says how to reach the cache, describes it for predictions, or both.
type cacheBlock struct {
	driver.CacheConfig `yaml:",inline"`

	TTL        *shop.TTL     `yaml:"ttl" doc:"For predictions: how long an entry lives after its fill, or none."`
	AbsentTTL  time.Duration `yaml:"absent_ttl" doc:"For predictions: how long the cache remembers that a key does not exist. Default 0s."`
	MaxEntries int64         `yaml:"max_entries" doc:"For predictions: how many entries fit in all shards together. Default 0: unlimited."`
	Shards     int           `yaml:"shards" doc:"For predictions: how many shards split the hash slots evenly. Default: the real slot ranges at url."`
}

func (c *cacheBlock) reachable() bool { return c != nil && c.URL != "" }

func (c *cacheBlock) validate() error {
	if c == nil {
		return nil
	}
	var problems problem.List
	describes := c.TTL != nil || c.AbsentTTL != 0 || c.MaxEntries != 0 || c.Shards != 0
	if !c.reachable() && (!describes || c.TLS != nil || c.Sentinel != nil) {
		problems.Addf("url", `the key is missing; add url: "redis://HOST:6379", or only describe the cache, as in ttl: 600s`)
	}
	if c.TTL != nil && *c.TTL <= 0 {
		problems.Addf("ttl", "0s caches nothing; write a longer time, or none for no expiry")
	}
	if c.MaxEntries < 0 {
		problems.Addf("max_entries", "%d is not a size; write a number of entries, or 0 for unlimited", c.MaxEntries)
	}
	if c.Shards < 0 || c.Shards > mostShards {
		problems.Addf("shards", "%d is out of range; write a number from 1 to %d", c.Shards, mostShards)
	}
	return problems.Err()
}

// statedTTL is how long the profile says that an entry lives, or 0 if it does not or none expires.
func (p *Profile) statedTTL() time.Duration {
	var ttl shop.TTL
	if p.Shop != nil {
		ttl = p.Shop.TTL
	} else if p.Cache != nil && p.Cache.TTL != nil {
		ttl = *p.Cache.TTL
	}
	if time.Duration(ttl) == clock.Forever {
		return 0
	}
	return time.Duration(ttl)
}

// databaseBlock says how to reach the database, describes its pool for predictions, or both.
type databaseBlock struct {
	driver.DatabaseConfig `yaml:",inline"`

	Connections int           `yaml:"connections" doc:"For predictions: how many connections serve cache misses, over all app servers. Needs query_time."`
	QueryTime   time.Duration `yaml:"query_time" doc:"For predictions: how long such a query holds its connection on average. Needs connections."`
}

// reachable also holds for an empty block, which is then refused for having no server.
func (d *databaseBlock) reachable() bool {
	return d != nil && (d.Primary != "" || d.Replica != "" || d.Connections == 0 && d.QueryTime == 0)
}

func (d *databaseBlock) validate() error {
	switch {
	case d == nil:
	case d.Value != "" && (!strings.Contains(d.Value, "$1") || strings.Contains(d.Value, "${")):
		return problem.At("value", "the query must take the key's id as $1, and no ${...}; write it like SELECT price FROM products WHERE id = $1")
	case d.Value != "" && d.Primary == "" && d.Replica == "":
		return problem.At("value", "there is no server to ask; add primary, replica or both")
	case d.Connections == 0 && d.QueryTime == 0:
	case d.Connections < 1:
		return problem.At("connections", "the pool needs a size; write a number from 1 up, or remove query_time too")
	case d.QueryTime == 0:
		return problem.At("query_time", "the pool's rate needs the time of a query; add one above 0s, such as 20ms")
	}
	return nil
}
