package shop_test

import (
	"errors"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop"
)

// staffed holds a worker for 100ms on each hit, its round trip to the cache included.
func staffed(servers, workers int) shop.Config {
	config := warmed(shop.WarmAll)
	config.Servers, config.Workers, config.PageTime.Median = servers, workers, 99*ms
	return config
}

func TestServersAnswerWorkersOverTime(t *testing.T) {
	const limit, length = 2 * 5 / 0.1, 20 * time.Second
	for _, c := range []struct {
		name               string
		workers            int
		offered, answered  float64
		busy               float64
		spread, overloaded bool
	}{
		{name: "half the limit", workers: 5, offered: limit / 2, answered: limit / 2, busy: 5},
		{name: "twice the limit", workers: 5, offered: 2 * limit, answered: limit, busy: 10, overloaded: true},
		{name: "twice the limit, at varying times", workers: 5, offered: 2 * limit, answered: limit, busy: 10, overloaded: true, spread: true},
		{name: "no limit", offered: 2 * limit, answered: 2 * limit},
	} {
		t.Run(c.name, func(t *testing.T) {
			config := staffed(2, c.workers)
			if c.spread {
				config.PageTime = shop.QueryTime{Median: 84 * ms, P99: 320 * ms}
				within(t, "the mean page time", config.PageTime.Mean(), 98*ms, 100*ms)
			}
			w := newWorld(t, config, 10, 1)
			var counted shop.Counters
			w.run(func() {
				w.traffic(c.offered, length, only("k7"))
				w.until(length)
				counted = w.Counters()
			})
			within(t, "pages a second", float64(counted.Answers[shop.Hit])/length.Seconds(), 0.94*c.answered, 1.06*c.answered)
			within(t, "workers busy on average", counted.Workers.Busy.Seconds()/length.Seconds(), 0.94*c.busy, 1.06*c.busy)
			if (counted.Workers.Timeouts > 0) != c.overloaded || counted.FailedReads != counted.Workers.Timeouts {
				t.Errorf("%d reads failed, and the workers counted %+v", counted.FailedReads, counted.Workers)
			}
		})
	}
}

func TestRequestsQueueForAWorkerInOrderUntilTheTimeout(t *testing.T) {
	const requests, queue = 4200, 4096
	config := staffed(1, 1)
	config.Timeout = 250 * ms
	w := newWorld(t, config, 10, 1)
	w.run(func() {
		for next, i := inOrder("k"), 0; i < requests; i++ {
			w.startRead(next())
		}
		w.until(ms)
		within(t, "requests waiting", w.Counters().Workers.Waiting, queue, queue)
		w.until(time.Second)
		w.expect("k9", shop.Hit)
	})
	served := ""
	for _, o := range w.seen {
		if o.err == nil {
			served += o.id
		} else if !errors.Is(o.err, shop.ErrBusy) || o.done != 0 && o.done != config.Timeout {
			t.Fatalf("a request ended as %+v", o)
		}
	}
	want := shop.WorkerCounters{Limit: 1, Busy: 400 * ms, Waited: queue, Timeouts: queue - 2, Shed: requests - queue - 1}
	got := w.Counters().Workers
	if served != "k1k2k3k9" || got != want {
		t.Errorf("served %s and counted %+v; want %+v", served, got, want)
	}
}

func TestWhatHoldsAWorker(t *testing.T) {
	config := retail(shop.WarmNone)
	config.Workers, config.PageTime.Median, config.NetworkTime, config.Pages.RenderTime = 1, 100*ms, 40*ms, 7*ms
	w := newWorld(t, config, 10, 1)
	holds := func(what string, want time.Duration, request func() error) {
		began, before := w.clock.Now(), w.Counters().Workers.Busy
		must(t, request())
		within(t, what+" holds a worker for", w.Counters().Workers.Busy-before, want, want)
		within(t, what+" takes", w.clock.Now()-began, want+40*ms, want+40*ms)
	}
	w.run(func() {
		holds("a cold page", 35*ms+100*ms, func() error { return w.read("k1").err })
		holds("a hit", ms+100*ms, func() error { return w.read("k1").err })
		holds("a rendered page", ms+7*ms+100*ms, w.Origin().TryPage)
		holds("a write", 20*ms+5*ms+ms, func() error {
			_, err := w.SetPrice("k1", 1)
			return err
		})
	})
}
