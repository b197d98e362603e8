//go:build !race

package shop_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/shop"
)

// coldStart is what 30 s of reads do to an empty cache, at four times the database's ceiling.
type coldStart struct {
	shop.PoolCounters
	// lateHits is the percentage of hits in the last 5 s.
	lateHits int64
	maxQueue int64
	minRead  time.Duration
	// ranAfter counts the queries that began once every reader had gone.
	ranAfter int64
}

func startCold(t *testing.T, change func(*shop.Overload)) (c coldStart) {
	const products, rate = 1000, 400
	config := warmed(shop.WarmNone)
	config.Database.Connections = 2
	change(&config.Database.Overload)
	w := newWorld(t, config, products, 1)
	w.run(func() {
		w.traffic(rate, 30*time.Second, func() string { return fmt.Sprint("k", 1+w.random.IntN(products)) })
		for w.clock.Now() < 30*time.Second {
			w.clock.Sleep(10 * ms)
			c.maxQueue = max(c.maxQueue, w.replica().Waiting)
		}
		w.tasks.Wait()
		c.PoolCounters = w.replica()
		w.clock.Sleep(time.Hour)
		c.ranAfter = w.replica().Queries - c.Queries
	})
	var reads, hits int64
	for _, o := range w.seen {
		c.minRead = max(c.minRead, o.done-o.sent)
		if o.sent > 25*time.Second {
			reads++
			if o.err == nil && o.Source == shop.Hit {
				hits++
			}
		}
	}
	c.lateHits = 100 * hits / reads
	if c.InTime+c.Timeouts+c.Shed != c.Demand {
		t.Errorf("not every query ended in exactly one way: %+v", c.PoolCounters)
	}
	return c
}

func TestSweepAPlainPoolStaysCollapsed(t *testing.T) {
	slow.Skip(t)
	c := startCold(t, func(*shop.Overload) {})
	within(t, "percentage of hits at the end", c.lateHits, 5, 25)
	within(t, "queries run", c.Queries, 3000, 3250)
	within(t, "answered in time", c.InTime, 100, 200)
	within(t, "the longest queue", c.maxQueue, 600, 900)
	within(t, "queries run for nobody afterwards", c.ranAfter, 0, 0)
}

func TestSweepLIFOEndsACollapse(t *testing.T) {
	slow.Skip(t)
	c := startCold(t, func(o *shop.Overload) { o.Queue = shop.LIFO })
	within(t, "percentage of hits at the end", c.lateHits, 99, 100)
	within(t, "queries answered late", c.Queries-c.InTime, 0, 50)
	within(t, "readers left at the bottom", c.Timeouts, 1000, 5000)
}

func TestSweepABoundedQueueShedsAtOnce(t *testing.T) {
	slow.Skip(t)
	c := startCold(t, func(o *shop.Overload) { o.MaxQueue = 20 })
	within(t, "percentage of hits at the end", c.lateHits, 99, 100)
	within(t, "the longest queue", c.maxQueue, 20, 20)
	within(t, "timeouts", c.Timeouts, 0, 0)
	within(t, "queries shed", c.Shed, 1000, 5000)
	within(t, "the slowest read", c.minRead, 200*ms, 250*ms)
}

func TestSweepABoundThatOutlastsTheTimeoutDoesNotHelp(t *testing.T) {
	slow.Skip(t)
	c := startCold(t, func(o *shop.Overload) { o.MaxQueue = 600 })
	within(t, "percentage of hits at the end", c.lateHits, 5, 25)
	within(t, "the longest queue", c.maxQueue, 600, 600)
}

func TestSweepLateFillsEndACollapse(t *testing.T) {
	slow.Skip(t)
	c := startCold(t, func(o *shop.Overload) { o.LateFills = true })
	within(t, "percentage of hits at the end", c.lateHits, 99, 100)
	within(t, "queries answered late", c.Queries-c.InTime, 500, 1500)
}

func TestSweepAbandonedQueriesOutlastTheLoad(t *testing.T) {
	slow.Skip(t)
	c := startCold(t, func(o *shop.Overload) { o.DropAbandoned = false })
	within(t, "percentage of hits at the end", c.lateHits, 5, 25)
	within(t, "queries run in all", c.Queries+c.ranAfter, c.Demand, c.Demand)
	within(t, "queries run for nobody afterwards", c.ranAfter, 15_000, 20_000)
}
