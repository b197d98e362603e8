package shop_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
)

func TestRateLimitHoldsBackOnlyTheGreedyClient(t *testing.T) {
	w := newWorld(t, defaults("rate-limit"), 10, 1)
	w.run(func() {
		served := 0
		for i := 0; w.clock.Now() < 5*time.Second; i++ {
			if _, err := w.Serve(shop.Request{ID: "k1", Client: "bot"}); !errors.Is(err, shop.ErrLimited) {
				served++
			}
			_, err := w.Serve(shop.Request{ID: "k1", Client: fmt.Sprint("visitor", i)})
			must(t, err)
		}
		within(t, "the bot's reads in 5s at 20/s with a burst of 40", served, 120, 140)
	})
}

func TestWhatEachDefenceAddsWhenAShardHangs(t *testing.T) {
	for _, c := range []struct {
		defences    []string
		first, last time.Duration
	}{
		{nil, 1020 * ms, 1020 * ms},
		{[]string{"cache-timeout"}, 60 * ms, 60 * ms},
		{[]string{"circuit-breaker"}, 1020 * ms, 20 * ms},
		{[]string{"cache-timeout", "circuit-breaker"}, 60 * ms, 20 * ms},
	} {
		config := defaults(c.defences...)
		config.Servers = 1
		w := newWorld(t, config, 10, 1)
		w.run(func() {
			must(t, w.cache.Pause(w.shardOf("k1")))
			for range 10 {
				w.read("k1")
			}
			first, last := w.seen[0], w.seen[9]
			within(t, fmt.Sprint("the first wait with ", c.defences), first.done-first.sent, c.first, c.first+2*ms)
			within(t, fmt.Sprint("the last wait with ", c.defences), last.done-last.sent, c.last, c.last+2*ms)
		})
	}
}

func TestLockoutSurvivesALostInvalidation(t *testing.T) {
	w := newWorld(t, defaults("cache-logins"), 10, 1)
	logins := func(n int, password string) (count [shop.AdmittedFromCache + 1]int) {
		for range n {
			admission, err := w.Login("k1", password)
			must(t, err)
			count[admission]++
		}
		return count
	}
	shard := model.ShardOf(shop.LoginKey("k1"), 4)
	w.run(func() {
		within(t, "cached logins", logins(200, shop.Password)[shop.AdmittedFromCache], 180, 199)
		// Failures with a success between them never add up, though a success was cached.
		for range 3 {
			within(t, "denials", logins(shop.LockAfter-1, "wrong")[shop.Denied], 2, 2)
			within(t, "recorded successes", logins(1, shop.Password)[shop.Admitted], 1, 1)
		}
		must(t, w.cache.Pause(shard))
		within(t, "locks", logins(shop.LockAfter, "wrong")[shop.Locked], 1, 1)
		w.clock.Sleep(100 * ms)
		w.cache.Resume(shard)
		if held, err := w.cache.Get(shop.LoginKey("k1")); err != nil || held.Kind != shop.Copy {
			t.Errorf("the cached success did not survive, so nothing is tested: %+v, %v", held, err)
		}
		within(t, "refusals of the right password", logins(200, shop.Password)[shop.Locked], 200, 200)
	})
}
