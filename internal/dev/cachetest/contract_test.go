package cachetest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/signals"
)

// contract is a cache under test. Most parts work on its last server, so that a pool must find it.
type contract struct {
	all   []server
	last  server
	shard int
	cache string
	// hits is the field of the statistics that counts them.
	hits string
}

func TestEveryCacheKeepsTheContract(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	for _, kind := range []struct {
		name, hits string
		start      func(*testing.T) server
	}{
		{"Valkey", "keyspace_hits", startValkey},
		{"memcached", "get_hits", func(t *testing.T) server {
			s, _ := startMemcached(t, "-A")
			return s
		}},
	} {
		for _, size := range []int{1, 3} {
			t.Run(fmt.Sprint(size, " of ", kind.name), func(t *testing.T) {
				t.Parallel()
				c := contract{shard: size - 1, hits: kind.hits}
				for range size {
					c.all = append(c.all, kind.start(t))
				}
				c.last, c.cache = c.all[c.shard], cacheAt(c.all...)
				t.Run("entry reads", c.entryReads)
				t.Run("odd keys", c.oddKeys)
				t.Run("statistics", c.statistics)
				t.Run("expire", c.expire)
				t.Run("sessions are spared", c.sessionsAreSpared)
				t.Run("chosen shards", c.chosenShards)
				t.Run("limit", c.limit)
				t.Run("kill", c.kill)
			})
		}
	}
}

func (c contract) entryReads(t *testing.T) {
	c.last.store(t, "product:1")
	read := open(t, c.cache, "").Layers.Cache
	got, err := read("1")
	if err != nil || !got.Found || fmt.Sprint(got.Texts) != "[value of product:1]" || got.TTL < 50*time.Minute || got.TTL > time.Hour {
		t.Errorf("got %+v, %v", got, err)
	}
	got, err = read("2")
	if err != nil || got.Found {
		t.Errorf("a key that is not cached gave %+v, %v", got, err)
	}
	if len(c.all) > 1 {
		c.all[0].store(t, "product:1")
		got, err = read("1")
		if err != nil || !got.Found {
			t.Errorf("two equal copies gave %+v, %v", got, err)
		}
		must(t, c.all[0].set("product:1", "another", time.Hour))
		_, err = read("1")
		wantError(t, err, "several servers", c.last.address)
	}
}

func (c contract) oddKeys(t *testing.T) {
	c.last.store(t, "product:1")
	d := open(t, c.cache, "")
	for _, id := range []string{"1 ", "1 T1", "2\r\nflush_all", "2\nmd product:1", "1\x00", "é"} {
		got, err := d.Layers.Cache(id)
		if err != nil || got.Found {
			t.Errorf("reading %q gave %+v, %v", id, got, err)
		}
		removed, err := d.System.Cache.(control.CacheKeys).Expire([]string{"product:" + id})
		if err != nil || removed != 0 {
			t.Errorf("expiring %q gave %d, %v", id, removed, err)
		}
	}
	c.last.holds(t, true, "product:1")
}

func (c contract) statistics(t *testing.T) {
	c.last.store(t, "product:1", "product:2")
	d := open(t, c.cache, "")
	stats, keys := d.System.Cache.(driver.StatsReader).Stats, d.System.Cache.(control.CacheKeys)
	hits, err := signals.Config{Info: c.hits, As: "counter"}.Open(nil, signals.Systems{Info: stats})
	must(t, err)
	share := d.Signals[signals.ShardShare.Name]
	_, err = share.Read()
	must(t, err)
	before, err := hits.Read()
	must(t, err)

	c.last.holds(t, true, "product:1", "product:1", "product:1")
	_, _, err = keys.Expiries([]string{"product:1", "product:2"})
	must(t, err)
	_, err = keys.Expire([]string{"product:2"})
	must(t, err)

	after, err := hits.Read()
	if err != nil || after.Value-before.Value != 3 || after.Series != len(c.all) {
		t.Errorf("three hits moved %+v to %+v, %v", before, after, err)
	}
	got, err := share.Read()
	if err != nil || got.Of != 3 || got.Parts["node "+c.last.address] != 3 {
		t.Errorf("three requests gave the shares %+v, %v", got, err)
	}
}

func (c contract) expire(t *testing.T) {
	c.all[0].store(t, "product:1")
	c.last.store(t, "product:2", "product:3")
	idle := runStep(t, c.cache, `{name: x, type: expire, keys: ["1", "2"], run: ["true"], confirm: 300ms}`, nil)
	if idle.Confirmed {
		t.Errorf("a command that did nothing was confirmed: %+v", idle)
	}
	wantClean(t, runStep(t, c.cache, `{name: x, type: expire, keys: ["1", "2"]}`, nil))
	c.all[0].holds(t, false, "product:1")
	c.last.holds(t, false, "product:2")
	c.last.holds(t, true, "product:3")

	// The application puts this one back at once, with the same value and TTL.
	defer repeat(func(int) {
		value, err := c.last.get("product:3")
		if err == nil && value == "" {
			_ = c.last.set("product:3", "value of product:3", time.Hour)
		}
	})()
	wantClean(t, runStep(t, c.cache, `{name: x, type: expire, pattern: "product:3*"}`, nil))
}

func (c contract) sessionsAreSpared(t *testing.T) {
	others := []string{"session:s3cret", "product:queue"}
	c.all[0].store(t, "product:1")
	c.last.store(t, append(others, "product:2")...)
	for _, step := range []string{
		fmt.Sprintf("{name: x, type: kill-shard, shard: %d, restarts_itself: true}", c.shard),
		"{name: x, type: kill-shard, shard: busiest, at: 5s, restarts_itself: true}",
	} {
		err := refusal(t, c.cache, step)
		wantError(t, err, "session:* (1", "disposable: true")
		if strings.Contains(fmt.Sprint(err), "s3cret") {
			t.Errorf("a session's name is shown: %v", err)
		}
	}
	unnamed, _, _ := strings.Cut(c.cache, ", key:")
	wantError(t, refusal(t, unnamed, "{name: x, type: flush}"), "session:* (1", "cache.key")

	wantClean(t, runStep(t, c.cache, "{name: x, type: flush}", nil))
	c.all[0].holds(t, false, "product:1")
	c.last.holds(t, false, "product:2")
	c.last.holds(t, true, others...)

	wantClean(t, runStep(t, unnamed+", disposable: true", "{name: x, type: flush}", nil))
	c.last.holds(t, false, others...)
}

func (c contract) chosenShards(t *testing.T) {
	if len(c.all) == 1 {
		c.last.store(t, "product:1")
		wantClean(t, runStep(t, c.cache, `{name: x, type: flush, shard_of: "1"}`, nil))
		return
	}
	for _, pick := range []string{`shard_of: "2"`, "shard: busiest, at: 1s"} {
		c.all[0].store(t, "product:1")
		c.last.store(t, "product:2")
		stop := repeat(func(int) { _, _ = c.last.get("product:2") })
		got := runStep(t, c.cache, "{name: x, type: flush, "+pick+"}", nil)
		stop()
		wantClean(t, got)
		if !strings.Contains(got.Asked, fmt.Sprintf("shard %d (%s, ", c.shard, c.last.address)) {
			t.Errorf("%s: the step is called %q", pick, got.Asked)
		}
		c.all[0].holds(t, true, "product:1")
		c.last.holds(t, false, "product:2")
	}
}

func (c contract) limit(t *testing.T) {
	nodes := open(t, c.cache, "").System.Cache.(control.CacheNodes)
	limit := func() int64 {
		node, err := nodes.Node(c.last.address)
		if err != nil {
			t.Error(err)
		}
		return node.MaxMemory
	}
	before, value := limit(), strings.Repeat("x", 100_000)
	for id := range 100 {
		must(t, c.last.set(fmt.Sprint("product:", id), value, time.Hour))
	}
	other := open(t, c.cache, "")
	defer repeat(func(round int) { _ = c.last.set(fmt.Sprint("product:", 100+round%200), value, time.Hour) })()
	step := fmt.Sprintf("{name: x, type: limit-memory, shard: %d, memory: 8mb}", c.shard)
	wantClean(t, runStep(t, c.cache, step, func(undo fault.Undo) {
		during := limit()
		err := undo.Apply(other.System)
		if during != 8<<20 || err != nil || limit() != before {
			t.Errorf("the limit went from %d to %d, and another process's undo left %d, %v", before, during, limit(), err)
		}
	}))
}

func (c contract) kill(t *testing.T) {
	// Nothing brings the server back, so only the fault is judged.
	got := runStep(t, c.cache, fmt.Sprintf("{name: x, type: kill-shard, shard: %d, restarts_itself: true, for: 2s, recover: 1ms}", c.shard), nil)
	_, err := c.last.get("product:1")
	if !got.Confirmed || got.Recovered || err == nil {
		t.Errorf("got %+v, and a read gave %v", got, err)
	}
	for _, s := range c.all[:c.shard] {
		s.store(t, "product:1")
	}
	_, err = tryOpen(t, httpTarget, c.cache, "")
	wantError(t, err, "p.yaml:5", "cache.url", c.last.address, "that the server is up")
}
