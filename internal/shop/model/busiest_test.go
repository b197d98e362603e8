package model_test

import (
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
)

func TestTheBusiestShardIsTheOneJustBeforeTheStep(t *testing.T) {
	step := fault.Step{Type: "kill-shard", Shard: new(fault.Shard(fault.Busiest)), For: new(2 * time.Second)}
	// k7 is on shard 0 of three, and k1 on shard 2. In all, k7 is read far more.
	got, err := withFaultOn(t, shop.CacheConfig{Shards: 3}, step, func(c clock.Clock, cache *model.Cache) {
		for c.Now() < 1500*time.Millisecond {
			_, _ = cache.Get("k7")
		}
		for c.Now() < 5500*time.Millisecond {
			_, _ = cache.Get("k1")
			c.Sleep(10 * time.Millisecond)
		}
		_, busiest := cache.Get("k1")
		_, other := cache.Get("k7")
		if busiest == nil || other != nil {
			t.Errorf("during the step, the busiest shard gave %v and another %v", busiest, other)
		}
	})
	if err != nil || !got.Confirmed || !got.Recovered || got.Lag != 0 || !strings.HasPrefix(got.Asked, "shard 2 (") || !strings.Contains(got.Asked, "the busiest, with 100%") {
		t.Errorf("got %+v, %v", got, err)
	}

	got, err = withFaultOn(t, shop.CacheConfig{Shards: 3}, step, func(clock.Clock, *model.Cache) {})
	if err != nil || got.Confirmed || !strings.Contains(got.Problem, "no shard got a request") {
		t.Errorf("without traffic, got %+v, %v", got, err)
	}
}
