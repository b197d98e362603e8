package shop_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/workloads"
)

const ms = time.Millisecond

func defaults(defences ...string) shop.Config {
	var config shop.Config
	config.SetDefaults()
	config.Defences = defences
	return config
}

func catalogOf(t testing.TB, products int64) shop.Catalog {
	t.Helper()
	catalog, err := workloads.Keys{Count: products, Format: "k${n}"}.Open()
	must(t, err)
	return catalog
}

// must does not stop the test, because virtual tasks are not the test's goroutine.
func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func within[N int | int64 | float64 | time.Duration](t *testing.T, what string, got, lowest, highest N) {
	t.Helper()
	t.Logf("%s: %v", what, got)
	if got < lowest || got > highest {
		t.Errorf("%s is %v, want %v to %v", what, got, lowest, highest)
	}
}

// world is a shop on the models in virtual time.
type world struct {
	*shop.Shop
	t      testing.TB
	clock  *clock.Virtual
	cache  *model.Cache
	db     *model.Database
	random *rand.Rand
	tasks  *clock.Group
	seen   []observation
}

type observation struct {
	id         string
	sent, done time.Duration
	shop.Answer
	err error
}

func newWorld(t testing.TB, config shop.Config, products int64, seed uint64) *world {
	t.Helper()
	must(t, config.Validate())
	c, catalog := clock.NewVirtual(), catalogOf(t, products)
	w := &world{
		t: t, clock: c, tasks: clock.NewGroup(c), random: rand.New(rand.NewPCG(seed, 0)),
		cache: model.NewCache(c, config.Cache), db: model.NewDatabase(c, config.Database, catalog),
	}
	w.Shop = shop.New(config, shop.Backends{Clock: c, Cache: w.cache, Store: w.db, Catalog: catalog}, seed)
	w.cache.Load(w.Preloads(catalog, nil))
	return w
}

// run plays the script and waits for all that it started.
func (w *world) run(script func()) {
	must(w.t, w.clock.Run(func() {
		script()
		w.tasks.Wait()
	}))
}

func (w *world) until(at time.Duration) { w.clock.Sleep(at - w.clock.Now()) }

func (w *world) read(id string) observation {
	o := observation{id: id, sent: w.clock.Now()}
	o.Answer, o.err = w.Read(id)
	o.done = w.clock.Now()
	w.seen = append(w.seen, o)
	return o
}

func (w *world) startRead(id string) { w.tasks.Go(func() { w.read(id) }) }

// traffic starts Poisson reads from now for the given time.
func (w *world) traffic(rate float64, length time.Duration, pick func() string) {
	w.tasks.Go(func() {
		for end := w.clock.Now() + length; w.clock.Now() < end; {
			w.startRead(pick())
			w.clock.Sleep(time.Duration(w.random.ExpFloat64() / rate * float64(time.Second)))
		}
	})
}

func only(id string) func() string { return func() string { return id } }

func inOrder(prefix string) func() string {
	n := 0
	return func() string {
		n++
		return fmt.Sprint(prefix, n)
	}
}

// skewed is close to a Zipf law of exponent 1.
func (w *world) skewed(products float64) func() string {
	return func() string { return fmt.Sprint("k", int(math.Pow(products, w.random.Float64()))) }
}

func (w *world) write(id string, price int64) shop.Product {
	product, err := w.SetPrice(id, price)
	must(w.t, err)
	return product
}

func (w *world) lag(d time.Duration) {
	must(w.t, w.db.SetDelay(control.Delay{Length: d, Override: true}))
}

func (w *world) shardOf(id string) int { return model.ShardOf(shop.CacheKey(id), 4) }

func (w *world) replica() shop.PoolCounters { return w.Counters().Pools[shop.Replica] }

// staleFor is how long after the given moment the last read of an older version was sent.
func (w *world) staleFor(id string, version int64, since time.Duration) (age time.Duration) {
	for _, o := range w.seen {
		if o.id == id && o.Exists() && o.Version < version {
			age = max(age, o.sent-since)
		}
	}
	return age
}

// peakDemand watches both pools for the given time, and returns the busiest second.
func (w *world) peakDemand(length time.Duration) (peak int64) {
	total := func() int64 { return w.replica().Demand + w.Counters().Pools[shop.Primary].Demand }
	for range length / time.Second {
		before := total()
		w.clock.Sleep(time.Second)
		peak = max(peak, total()-before)
	}
	return peak
}

func warmed(mode shop.WarmMode, defences ...string) shop.Config {
	config := defaults(defences...)
	config.Warm.Mode = mode
	return config
}
