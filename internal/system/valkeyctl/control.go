package valkeyctl

import (
	"crypto/rand"
	"fmt"
	"slices"
	"sync"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/base/hashslot"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/driver"
)

// Control is a control.Cache, with all of its optional interfaces. It is safe for concurrent use.
type Control struct {
	// nodes reaches only the servers that were identified. Faults and undos go through it.
	nodes *nodes
	// readers only read, and so go on across a restart.
	readers    *nodes
	identities *identities
	// sentinels is nil unless the URL names a Sentinel.
	sentinels *sentinels
	// run keeps this run's markers apart from those of others on the same cache.
	run string
	// footprints has a *footprint for each address.
	footprints sync.Map

	mu sync.Mutex
	// shards is replaced, never changed. It is empty until a node has answered.
	shards []shard
	// suspect is the address of a node that failed since the topology was read.
	suspect string
	// planted has the key of each marker that may still be there.
	planted map[marker]string
	pauses  map[int]*pause
}

var (
	_ driver.PoolMember = (*Control)(nil)
	_ driver.KeyPlacer  = (*Control)(nil)
)

// Open connects and finds the primaries. If nothing answers at the URL, the calls that need
// the topology say so instead: an undo names its nodes, and must work while that one is down.
func Open(config driver.CacheConfig) (*Control, error) {
	if err := (Driver{}).Check(config); err != nil {
		return nil, err
	}
	s, _ := parseURL(config.URL) // Check parsed it
	ids := &identities{announced: map[string]string{}, pins: map[string]pin{}}
	c := &Control{
		nodes:      &nodes{server: s, login: "cache.url", identities: ids, lookups: newLookups(), front: &frontEnd{}, pinned: true, clients: map[string]valkey.Client{}},
		identities: ids,
		run:        rand.Text(),
		planted:    map[marker]string{},
		pauses:     map[int]*pause{},
	}
	if s.tls {
		var err error
		c.nodes.tls, err = config.TLS.Load()
		if err != nil {
			return nil, problem.Under("tls", err)
		}
	}
	c.readers = c.nodes.clone(s.database, false)
	if config.Sentinel != nil {
		c.sentinels = newSentinels(*config.Sentinel, s, c.nodes.tls)
	}
	if _, err := c.topology(); err != nil && !unreachable(err) {
		c.disconnect()
		return nil, problem.At("url", "%v", err)
	}
	return c, nil
}

// Close ends any pause, removes the markers that no fault removed, and disconnects.
func (c *Control) Close() error {
	c.mu.Lock()
	planted, pauses := c.planted, c.pauses
	c.planted, c.pauses = map[marker]string{}, map[int]*pause{}
	c.mu.Unlock()
	for _, p := range pauses {
		p.end()
	}
	var deleting sync.WaitGroup
	for _, key := range planted {
		deleting.Go(func() { _, _ = c.onKeys([]string{key}, simpleCommand("DEL")) }) // one that cannot be deleted expires
	}
	deleting.Wait()
	c.disconnect()
	return nil
}

func (c *Control) disconnect() {
	c.nodes.close()
	c.readers.close()
	if c.sentinels != nil {
		c.sentinels.nodes.close()
	}
}

// Shards counts the primaries.
func (c *Control) Shards() (int, error) {
	shards, err := c.visibleShards()
	return len(shards), err
}

// ShardOf finds the shard that serves a key.
func (c *Control) ShardOf(key string) (int, error) {
	shards, err := c.topology()
	if err != nil {
		return 0, err
	}
	return owner(shards, hashslot.Of(key))
}

func owner(shards []shard, slot int) (int, error) {
	index := slices.IndexFunc(shards, func(s shard) bool { return s.holds(slot) })
	if index < 0 {
		return 0, fmt.Errorf("no shard serves slot %d; repair the cluster", slot)
	}
	return index, nil
}

func (c *Control) shard(index int) (shard, error) {
	shards, err := c.topology()
	if err != nil {
		return shard{}, err
	}
	if index < 0 || index >= len(shards) {
		return shard{}, fmt.Errorf("there is no shard %d; use 0 to %d", index, len(shards)-1)
	}
	return shards[index], nil
}

// onShard runs a keyed command on the shard's primary and returns its address. act gets a hash tag
// for the key, and is called again if that slot is moving or another node has become the primary.
func (c *Control) onShard(index int, act func(address, tag string) error) (address string, err error) {
	const attempts = 5
	for attempt := range attempts {
		var s shard
		s, err = c.shard(index)
		if err != nil {
			return "", err
		}
		if len(s.ranges) == 0 {
			return "", fmt.Errorf("shard %d no longer serves any slot", index)
		}
		address = s.primary().address
		err = act(address, slotTags()[s.slot(attempt, attempts)])
		if !redirected(err) {
			break
		}
		_ = c.refresh(address) // if this fails, so does the next attempt
	}
	if err != nil {
		c.markSuspect(address)
	}
	return address, err
}

// primaryOf proves the role with a keyed read, since a replica takes most keyless commands too.
func (c *Control) primaryOf(index int) (string, error) {
	return c.onShard(index, func(address, tag string) error {
		_, err := c.nodes.do(address, "GET", c.markerKey(tag, probeMarker))
		return err
	})
}

func (c *Control) onPrimary(index int, words ...string) (valkey.ValkeyMessage, error) {
	address, err := c.primaryOf(index)
	if err != nil {
		return valkey.ValkeyMessage{}, err
	}
	return c.nodes.do(address, words...)
}

// Entries counts the keys in the shard's database.
func (c *Control) Entries(index int) (int64, error) {
	reply, err := c.onPrimary(index, "DBSIZE")
	if err != nil {
		return 0, err
	}
	return reply.AsInt64()
}

// flushCommand frees memory in the background, or a large cache would also stall.
var flushCommand = []string{"FLUSHDB", "ASYNC"}

// CanFlush checks the privileges for a flush.
func (c *Control) CanFlush(index int) error {
	return c.shardPermits(index, []string{"DBSIZE"}, flushCommand)
}

func (c *Control) shardPermits(index int, commands ...[]string) error {
	address, err := c.primaryOf(index)
	if err != nil {
		return err
	}
	return c.permits(address, commands...)
}

// permits checks the privileges for commands, and for the marker that confirms them.
func (c *Control) permits(address string, commands ...[]string) error {
	key := c.markerKey("0", probeMarker)
	return c.nodes.permits(address, append(commands, setMarker(key), []string{"DEL", key})...)
}

// Flush empties the database that the URL names, and no other.
func (c *Control) Flush(index int) error {
	c.replantMovedMarkers(index)
	_, err := c.onPrimary(index, flushCommand...)
	return err
}

const (
	markerPrefix = "cachedrill:"
	// markerSeconds bounds how long a killed run's markers stay in the cache.
	markerSeconds = "600"
	// probeMarker is a marker that is never planted. No step can have its name.
	probeMarker = ".probe"
)

type marker struct {
	shard int
	name  string
}

func (c *Control) markerKey(tag, name string) string {
	return markerPrefix + "{" + tag + "}:" + c.run + ":" + name
}

func setMarker(key string) []string { return []string{"SET", key, "1", "EX", markerSeconds} }

// Plant stores a marker on the shard.
func (c *Control) Plant(index int, name string) error {
	var key string
	_, err := c.onShard(index, func(address, tag string) error {
		key = c.markerKey(tag, name)
		_, err := c.nodes.do(address, setMarker(key)...)
		return err
	})
	if err != nil {
		return err
	}
	c.mu.Lock()
	former := c.planted[marker{index, name}]
	c.planted[marker{index, name}] = key
	c.mu.Unlock()
	if former != "" && former != key {
		_, _ = c.onKeys([]string{former}, simpleCommand("DEL")) // one that cannot be deleted expires
	}
	return nil
}

// Planted reports whether the marker is still there. One that left with its slot
// is not missing: it is found where it went, and planted on its shard again.
func (c *Control) Planted(index int, name string) (bool, error) {
	c.mu.Lock()
	key := c.planted[marker{index, name}]
	c.mu.Unlock()
	address, err := c.primaryOf(index)
	if err != nil || key == "" {
		return false, err
	}
	reply, err := c.nodes.do(address, "GET", key)
	if !redirected(err) {
		return err == nil && !reply.IsNil(), err
	}
	found, err := c.onKeys([]string{key}, simpleCommand("GET"))
	if err != nil || found[0].IsNil() {
		return false, err
	}
	return true, c.Plant(index, name)
}

// replantMovedMarkers brings back the shard's markers whose slots have moved, which a flush would miss.
func (c *Control) replantMovedMarkers(index int) {
	var names []string
	c.mu.Lock()
	for m := range c.planted {
		if m.shard == index {
			names = append(names, m.name)
		}
	}
	c.mu.Unlock()
	for _, name := range names {
		there, err := c.Planted(index, name)
		if err != nil {
			return // the flush reports it
		}
		if !there {
			c.mu.Lock()
			delete(c.planted, marker{index, name})
			c.mu.Unlock()
		}
	}
}
