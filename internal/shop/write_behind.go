package shop

import (
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
)

const (
	writeBehindName = "write-behind"
	// maxUnflushed prices may wait. Further writes are refused.
	maxUnflushed = 100_000
	// flushLanes leaves most of the primary's connections to others.
	flushLanes = 8
)

// writeBehindDefences are the defences that neither remove an entry nor replace it with the database's row.
var writeBehindDefences = []string{
	"jitter", "negative-cache", "versioned-fill", "cache-timeout", "circuit-breaker", "capped-fills", "single-flight", "cache-logins",
	bloomFilterName, bypassName, "local-cache", "scan-bypass", "validate-ids", "rate-limit", atLeastVersionName,
}

// WriteBehind holds the settings of the write-behind design, and of the view counter.
type WriteBehind struct {
	FlushEvery time.Duration `yaml:"flush_every" doc:"How long a write or a view may be only in the cache. Default 10s."`
	Views      []string      `yaml:"views" doc:"Products whose views are counted in the cache and flushed likewise, under any design. Default none."`
}

// SetDefaults gives the reference shop's interval.
func (w *WriteBehind) SetDefaults() { *w = WriteBehind{FlushEvery: 10 * time.Second} }

func (c *Config) validateWriteBehind() error {
	var problems problem.List
	if every := c.Behind.FlushEvery; every < 10*time.Millisecond || every > 10*time.Minute {
		problems.Addf("write_behind.flush_every", "%s is out of range; write a time from 10ms to 10m", every)
	}
	if len(c.Behind.Views) > maxViewed {
		problems.Addf("write_behind.views", "that is too many products; name at most %d", maxViewed)
	}
	for _, name := range c.Defences {
		if c.Design == writeBehindName && !slices.Contains(writeBehindDefences, name) {
			problems.Addf("defences", "%s takes the database for the truth, which under write-behind it is not; remove it, or choose another design", name)
		}
	}
	return problems.Err()
}

// Unflushed is how long the shop may hold back a write that it has acknowledged.
func (c *Config) Unflushed() time.Duration {
	if c.Design != writeBehindName {
		return 0
	}
	return c.Behind.FlushEvery
}

// writeBehind acknowledges a price once the cache has it, and commits it later.
//
// Until then the cache is the truth. The shop remembers only which versions are due, so
// a price that is lost with its node, flushed away or evicted is lost for good.
// Creates and deletes go straight to the database, after the prices that came before them.
func writeBehind(s *server) {
	shop, commit := s.shop, s.write
	if shop.backlog == nil {
		shop.backlog = &backlog{shop: shop, due: map[string][]int64{}, turns: map[string]clock.Event{}}
	}
	b := shop.backlog
	// A fill has the database's row, which must not replace a newer price.
	s.entries[0].put = func(key string, e Entry, ttl time.Duration) (bool, error) {
		_, err := shop.cache.SetUnlessOlder(key, e, ttl)
		return true, err
	}
	s.write = func(e edit) (Product, error) {
		defer b.lock(e.id)()
		if e.kind == reprice {
			return b.accept(e)
		}
		if err := b.flush(e.id); err != nil {
			return Product{}, err
		}
		return commit(e)
	}
}

// backlog knows which prices wait in the cache. All servers share it.
type backlog struct {
	shop *Shop

	mu sync.Mutex
	// due has each product's waiting versions, oldest first, and order the products for the next flush.
	due      map[string][]int64
	order    []string
	size     int
	flushing bool
	turns    map[string]clock.Event
}

// waitingKey has the product's hash tag, and so shares its node.
func waitingKey(id string, version int64) string {
	return "unflushed:{" + id + "}:" + strconv.FormatInt(version, 10)
}

// lock waits until nothing else writes or flushes the product. It returns the function that unlocks.
func (b *backlog) lock(id string) func() {
	done := b.shop.clock.NewEvent()
	b.mu.Lock()
	previous := b.turns[id]
	b.turns[id] = done
	b.mu.Unlock()
	if previous != nil {
		previous.Wait(clock.Forever)
	}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		done.Fire()
		if b.turns[id] == done {
			delete(b.turns, id)
		}
	}
}

// accept keeps each price apart, so that the database will give it the version that the writer was told.
func (b *backlog) accept(e edit) (Product, error) {
	shop, key := b.shop, b.shop.Key(e.id)
	b.mu.Lock()
	waiting, full := b.due[e.id], b.size >= maxUnflushed
	b.mu.Unlock()
	if full {
		return Product{}, ErrShed
	}
	current, err := shop.cache.Get(key)
	if err == nil && current.Kind != Copy {
		current.Product, err = shop.ReadPrimary(e.id)
	}
	if err != nil || !current.Exists() {
		return Product{}, err
	}
	next := Entry{Kind: Copy, Product: Product{Price: e.price, Version: current.Version + 1}}
	if len(waiting) > 0 {
		next.Version = max(next.Version, waiting[len(waiting)-1]+1)
	}
	if err := shop.cache.Set(waitingKey(e.id, next.Version), next, clock.Forever); err != nil {
		return Product{}, err
	}
	b.setDue(e.id, append(waiting, next.Version))
	return next.Product, shop.cache.Set(key, next, clock.Forever)
}

// setDue takes nil once nothing is left to do for the product.
func (b *backlog) setDue(id string, versions []int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	old, listed := b.due[id]
	b.size += len(versions) - len(old)
	if versions == nil {
		delete(b.due, id)
		return
	}
	b.due[id] = versions
	if !listed {
		b.order = append(b.order, id)
	}
	if !b.flushing {
		b.flushing = true
		b.shop.clock.Go(b.keepFlushing)
	}
}

// keepFlushing runs from the first waiting price until none is left.
func (b *backlog) keepFlushing() {
	for more := true; more && !b.shop.closed.Wait(b.shop.config.Behind.FlushEvery); {
		b.mu.Lock()
		ids := b.order
		b.order = nil
		b.mu.Unlock()
		failed, lanes := make([]bool, len(ids)), clock.NewGroup(b.shop.clock)
		for lane := range min(flushLanes, len(ids)) {
			lanes.Go(func() {
				for i := lane; i < len(ids); i += flushLanes {
					end := b.lock(ids[i])
					failed[i] = b.flush(ids[i]) != nil
					end()
				}
			})
		}
		lanes.Wait()
		b.mu.Lock()
		for i, id := range ids {
			if failed[i] {
				b.order = append(b.order, id)
			}
		}
		more = len(b.order) > 0
		b.flushing = more
		b.mu.Unlock()
	}
}

// flush commits those of the product's prices that the cache still has, and makes its entry an ordinary copy again.
func (b *backlog) flush(id string) error {
	shop := b.shop
	b.mu.Lock()
	waiting, listed := b.due[id]
	b.mu.Unlock()
	if !listed {
		return nil
	}
	var row Product
	for i, version := range waiting {
		found, err := shop.cache.Get(waitingKey(id, version))
		if err == nil && found.Kind == Copy {
			row, err = shop.pools[Primary].run(func(string) (Product, error) { return shop.commit(edit{kind: reprice, id: id, price: found.Price}) }, id, nil)
		}
		if err != nil {
			return err
		}
		b.setDue(id, waiting[i+1:])
		if shop.cache.Delete(waitingKey(id, version)) != nil {
			shop.cacheErrors.Add(1)
		}
	}
	var err error
	if row.Exists() {
		err = shop.cache.Set(shop.Key(id), Entry{Kind: Copy, Product: row}, shop.entries[0].ttl())
	} else {
		err = shop.cache.Delete(shop.Key(id))
	}
	if err == nil {
		b.setDue(id, nil)
	}
	return err
}
