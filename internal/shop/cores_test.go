package shop_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop"
)

func onDatabase(replicas, connections, cores int, takes shop.QueryTime) shop.Config {
	config := warmed(shop.WarmNone)
	config.Retries, config.Timeout = 0, time.Minute
	config.Database.Replicas, config.Database.Connections, config.Database.Cores, config.Database.QueryTime = replicas, connections, cores, takes
	return config
}

// saturate keeps so many readers asking for products that are never cached.
func (w *world) saturate(readers int, length time.Duration) {
	for range readers {
		w.tasks.Go(func() {
			for w.clock.Now() < length {
				_, _ = w.Read("absent") // the pool's counters have the outcome
			}
		})
	}
}

// queryRate waits, and returns the queries a second that the replicas answered meanwhile.
func (w *world) queryRate(length time.Duration) float64 {
	before := w.replica().InTime
	w.clock.Sleep(length)
	return float64(w.replica().InTime-before) / length.Seconds()
}

func near(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	within(t, what, got, want*(1-tolerance), want*(1+tolerance))
}

func used(b shop.BusyTime) float64 { return b.Busy / b.Available }

func TestQueriesShareTheCoresWhileTheyOverlap(t *testing.T) {
	for _, c := range []struct {
		cores        int
		starts, ends []time.Duration
	}{
		{0, []time.Duration{0, 0, 0}, []time.Duration{20, 20, 20}},
		{3, []time.Duration{0, 0, 0}, []time.Duration{20, 20, 20}},
		{2, []time.Duration{0, 0, 0}, []time.Duration{30, 30, 30}},
		// The first does half alone and half at half speed, and the second the other way round.
		{1, []time.Duration{0, 10}, []time.Duration{30, 40}},
		{1, []time.Duration{0, 10, 20}, []time.Duration{35, 55, 60}},
	} {
		w := newWorld(t, onDatabase(1, 10, c.cores, shop.QueryTime{Median: 20 * ms}), 1, 1)
		w.run(func() {
			for i, start := range c.starts {
				w.until(start * ms)
				w.tasks.Go(func() {
					_, err := w.ReadPrimary("k1")
					must(t, err)
					within(t, fmt.Sprintf("on %d cores, the end of query %d", c.cores, i), w.clock.Now().Round(time.Microsecond), c.ends[i]*ms, c.ends[i]*ms)
				})
			}
		})
	}
}

func TestReplicasAnswerAtTheirCeiling(t *testing.T) {
	fixed, spread := shop.QueryTime{Median: 20 * ms}, shop.QueryTime{Median: 15 * ms, P99: 60 * ms}
	for _, c := range []struct {
		config             shop.Config
		ceiling, coresUsed float64
	}{
		{onDatabase(3, 4, 0, fixed), 600, 0},
		{onDatabase(3, 4, 16, fixed), 600, 0.25},
		{onDatabase(3, 16, 2, fixed), 300, 1},
		{onDatabase(2, 16, 4, spread), 8 / spread.Mean().Seconds(), 1},
	} {
		database, w := c.config.Database, newWorld(t, c.config, 1, 1)
		near(t, "the formula", float64(database.Replicas*database.Parallel())/database.QueryTime.Mean().Seconds(), c.ceiling, 1e-9)
		w.run(func() {
			w.saturate(60, 8*time.Second)
			near(t, "queries a second", w.queryRate(8*time.Second), c.ceiling, 0.03)
			near(t, "connections in use", used(w.replica().Connections), 1, 0.01)
			if database.Cores > 0 {
				near(t, "cores in use", used(w.replica().Cores), c.coresUsed, 0.01)
			}
		})
	}
}

// With Poisson arrivals, a shared core answers in mean ÷ (1 − its use), whatever the distribution.
func TestABusyCoreSlowsQueriesAsQueueingTheorySays(t *testing.T) {
	const load = 0.5
	takes := shop.QueryTime{Median: 10 * ms, P99: 40 * ms}
	w := newWorld(t, onDatabase(1, 1000, 1, takes), 1, 1)
	w.run(func() { w.traffic(load/takes.Mean().Seconds(), 200*time.Second, only("absent")) })
	count := w.replica()
	near(t, "the core's use", used(count.Cores), load, 0.04)
	near(t, "a query's mean time", count.Connections.Busy/float64(count.Queries), takes.Mean().Seconds()/(1-load), 0.08)
}

func TestALostReplicaTakesItsShareAway(t *testing.T) {
	w := newWorld(t, onDatabase(3, 4, 0, shop.QueryTime{Median: 20 * ms}), 1, 1)
	w.run(func() {
		w.saturate(30, 6*time.Second)
		near(t, "with three", w.queryRate(2*time.Second+10*ms), 600, 0.02)
		w.LoseReplica(1, true)
		near(t, "with two", w.queryRate(2*time.Second), 400, 0.02)
		within(t, "queries that failed with it", w.replica().Lost, 4, 4)
		w.LoseReplica(1, false)
		near(t, "with three again", w.queryRate(time.Second), 600, 0.02)
		near(t, "the live replicas' connections in use", used(w.replica().Connections), 1, 0.01)
	})
	count := w.replica()
	within(t, "queries with an outcome", count.InTime+count.Timeouts+count.Shed+count.Lost, count.Demand, count.Demand)
}

func TestWithNoReplicaLeftFillsFailAtOnce(t *testing.T) {
	w := newWorld(t, onDatabase(1, 1, 0, shop.QueryTime{Median: 20 * ms}), 10, 1)
	w.run(func() {
		w.startRead("k1")
		w.startRead("k2")
		w.until(5 * ms)
		w.LoseReplica(0, true)
		w.read("k3")
		w.tasks.Wait()
		for _, o := range w.seen {
			if !errors.Is(o.err, shop.ErrNoReplica) || o.done > 25*ms {
				t.Errorf("%s ended at %v with %v", o.id, o.done, o.err)
			}
		}
		w.LoseReplica(0, false)
		must(t, w.read("k1").err)
	})
}
