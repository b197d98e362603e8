package shop

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
)

// invalidationDelay is the time from a commit to its invalidation being sent.
const invalidationDelay = 5 * time.Millisecond

// editKind says what an edit does to its product.
type editKind uint8

const (
	reprice editKind = iota
	create
	remove
)

// edit is one write on its way to the database.
type edit struct {
	kind  editKind
	id    string
	price int64
}

// SetPrice commits a price, invalidates the cache, and returns the new row, or
// the zero Product if there is none. A write that timed out may still commit.
func (s *Shop) SetPrice(id string, price int64) (Product, error) {
	return s.write(edit{reprice, id, price})
}

func (s *Shop) write(e edit) (Product, error) {
	return handle(s, func(srv *server) (Product, error) { return srv.write(e) })
}

// commitAndInvalidate is the plain write. It invalidates only if the commit made a new version.
func (s *server) commitAndInvalidate(e edit) (Product, error) {
	shop := s.shop
	invalidated := shop.clock.NewEvent()
	product, err := shop.pools[Primary].run(func(string) (Product, error) {
		product, err := shop.commit(e)
		if err == nil && product.Version > 0 {
			// A task of its own frees the connection, and outlives a writer that gave up.
			shop.clock.Go(func() {
				shop.clock.Sleep(invalidationDelay)
				shop.holdUp(shop.config.SlowWriter, &shop.writerHeld, e.id)
				if s.invalidate(shop.Key(e.id), product) != nil {
					shop.lostInvalidations.Add(1)
				}
				invalidated.Fire()
			})
		}
		return product, err
	}, e.id, nil)
	if err == nil && product.Version > 0 {
		invalidated.Wait(clock.Forever)
	}
	return product, err
}

// commit needs one of the primary's connections.
func (s *Shop) commit(e edit) (Product, error) {
	switch e.kind {
	case create:
		return s.store.Create(e.id, e.price)
	case remove:
		return s.store.Delete(e.id)
	default:
		return s.store.SetPrice(e.id, e.price)
	}
}
