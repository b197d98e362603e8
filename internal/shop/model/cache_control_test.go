package model_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/results"
)

// withFault runs a step at 5s on a shard of 20 entries, and beside next to it.
func withFault(t *testing.T, s fault.Step, beside func(clock.Clock, *model.Cache)) (last results.Step, refusal error) {
	t.Helper()
	return withFaultOn(t, shop.CacheConfig{Shards: 1}, s, beside)
}

func withFaultOn(t *testing.T, config shop.CacheConfig, s fault.Step, beside func(clock.Clock, *model.Cache)) (last results.Step, refusal error) {
	t.Helper()
	c := clock.NewVirtual()
	cache := model.NewCache(c, config)
	s.SetDefaults()
	s.Name, s.At = "x", 5*time.Second
	err := c.Run(func() {
		for n := range 20 {
			_ = cache.Set(fmt.Sprint("p/", n+1), shop.Entry{Kind: shop.Copy}, time.Hour)
		}
		var plan *fault.Plan
		plan, refusal = fault.Prepare([]fault.Step{s}, control.System{
			Cache: cache, Processes: cache, KeyID: func(rank int64) string { return fmt.Sprint(rank) },
			CacheKey: func(id string) (string, error) { return "p/" + id, nil },
		})
		if refusal == nil {
			tasks := clock.NewGroup(c)
			tasks.Go(func() { beside(c, cache) })
			plan.Run(c, time.Minute, c.NewEvent(), func(state results.Step) { last = state })
			tasks.Wait()
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	return last, refusal
}

func TestPausedShardHoldsCallsAndKeepsItsData(t *testing.T) {
	got, err := withFault(t, fault.Step{Type: "pause-shard", Shard: new(fault.Shard(0)), For: new(2 * time.Second)}, func(c clock.Clock, cache *model.Cache) {
		c.Sleep(5500*time.Millisecond - c.Now())
		if _, err := cache.Get("p/1"); err == nil || c.Now().Round(10*time.Millisecond) != 6500*time.Millisecond {
			t.Errorf("a read ended at %v with %v, want a timeout", c.Now(), err)
		}
		if entry, err := cache.Get("p/1"); err != nil || entry.Kind != shop.Copy || c.Now().Round(10*time.Millisecond) != 7*time.Second {
			t.Errorf("a read ended at %v with %v, %v; want the entry as the pause ends", c.Now(), entry, err)
		}
	})
	if err != nil || !got.Confirmed || !got.Recovered {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestFaultsOnKeys(t *testing.T) {
	for _, c := range []struct {
		step    fault.Step
		removed int
	}{
		{fault.Step{Type: "expire", Top: 3}, 3},
		{fault.Step{Type: "expire", Key: "7"}, 1},
		{fault.Step{Type: "expire", Key: "21"}, 0},
		{fault.Step{Type: "expire", Pattern: "p/1?"}, 10},
		{fault.Step{Type: "flush", Pattern: "*1*"}, 11},
		{fault.Step{Type: "flush", Pattern: `\p/[^2-8]`}, 2},
		{fault.Step{Type: "flush", Pattern: "q*"}, 0},
	} {
		got, err := withFault(t, c.step, func(on clock.Clock, cache *model.Cache) {
			on.Sleep(6 * time.Second)
			if left, _ := cache.Entries(0); int(left) != 20-c.removed {
				t.Errorf("%d entries are left, want %d removed", left, c.removed)
			}
		})
		if err != nil || got.Confirmed != (c.removed > 0) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

func TestFailoverAndItsUndo(t *testing.T) {
	step := fault.Step{Type: "failover", Shard: new(fault.Shard(0)), For: new(2 * time.Second)}
	got, err := withFaultOn(t, shop.CacheConfig{Shards: 1, Replicas: 1}, step, func(c clock.Clock, cache *model.Cache) {
		for _, want := range []string{"shard-0/server-0", "shard-0/server-1", "shard-0/server-0"} {
			primary, _ := cache.Primary(0)
			if entry, _ := cache.Get("p/1"); primary.Address != want || entry.Kind != shop.Copy {
				t.Errorf("at %v %s has %+v, want %s with the entry", c.Now(), primary.Address, entry, want)
			}
			c.Sleep(6 * time.Second)
		}
	})
	if err != nil || !got.Confirmed || !got.Recovered {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestLimitMemoryAndItsUndo(t *testing.T) {
	for policy, during := range map[string]int64{"": 8, shop.AllKeysLFU: 8, shop.NoEviction: 20} {
		step := fault.Step{Type: "limit-memory", Policy: policy, For: new(2 * time.Second)}
		if err := step.Memory.UnmarshalText([]byte("1kb")); err != nil {
			t.Fatal(err)
		}
		got, err := withFault(t, step, func(c clock.Clock, cache *model.Cache) {
			c.Sleep(6 * time.Second)
			err := cache.Set("new", shop.Entry{Kind: shop.Copy}, time.Hour)
			if held, _ := cache.Entries(0); held != during || (err != nil) != (policy == shop.NoEviction) {
				t.Errorf("under %q a write gave %v and left %d entries, want %d", policy, err, held, during)
			}
			c.Sleep(2 * time.Second)
			if node, _ := cache.Primary(0); node.MaxMemory != 0 || node.Policy != shop.AllKeysLRU {
				t.Errorf("the undo left %+v", node)
			}
		})
		if err != nil || !got.Confirmed || !got.Recovered {
			t.Errorf("got %+v, %v", got, err)
		}
	}
}

func TestRefusedCacheFaults(t *testing.T) {
	var half fault.Memory
	for _, text := range []string{"", "50", "0%", "0mb", "-1gb", "mb", "1e30tb", "150%"} {
		if half.UnmarshalText([]byte(text)) == nil {
			t.Errorf("%q was taken for %v", text, half)
		}
	}
	if err := half.UnmarshalText([]byte("50%")); err != nil {
		t.Fatal(err)
	}
	for want, s := range map[string]fault.Step{
		"has no replicas":       {Type: "failover"},
		"0.memory: ":            {Type: "limit-memory"},
		"one of key, keys, top": {Type: "expire", Key: "1", Top: 2},
		"use 1 to 100,000":      {Type: "expire", Top: 100_001},
		"at least 1s":           {Type: "pause-shard", Shard: new(fault.Shard(0)), For: new(time.Millisecond)},
		"0.restarts_itself: ":   {Type: "kill-shard", Shard: new(fault.Shard(0)), RestartsItself: true},
	} {
		if _, err := withFault(t, s, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
