package shop

import "slices"

// maxViewed products may have a view counter, since every read looks through the list.
const maxViewed = 100

// Counting is the part of the cache that keeps counters. They never expire.
type Counting interface {
	// Count adds step to a counter that starts at 0.
	Count(key string, step int64) error
	// TakeCount returns a counter and removes it, atomically.
	TakeCount(key string) (int64, error)
}

// ViewStore is the part of the database that keeps views. It is on the primary.
type ViewStore interface {
	// AddViews adds to a product's views, and returns them all.
	AddViews(id string, views int64) (int64, error)
}

func viewsKey(id string) string { return "views:{" + id + "}" }

// countViews is write-behind where it belongs: thousands of views a second cost the
// database one write a flush, and a count that loses some with a node is still of use.
func countViews(s *server) {
	shop, admit := s.shop, s.admit
	s.admit = func(r Request) error {
		err := admit(r)
		if err == nil && slices.Contains(shop.config.Behind.Views, r.ID) && shop.cache.Count(viewsKey(r.ID), 1) != nil {
			shop.cacheErrors.Add(1)
		}
		return err
	}
	if s.index == 0 {
		shop.background = append(shop.background, shop.flushViews)
	}
}

func (s *Shop) flushViews() {
	every := s.config.Behind.FlushEvery
	for next := s.clock.Now() + every; !s.closed.Wait(next - s.clock.Now()); next += every {
		for _, id := range s.config.Behind.Views {
			views, err := s.cache.TakeCount(viewsKey(id))
			if err == nil && views > 0 {
				// A write that fails may still commit, so its views are dropped rather than counted twice.
				_, _ = s.addViews(id, views)
			}
		}
	}
}

// Views returns those of a product's views that have reached the database.
func (s *Shop) Views(id string) (int64, error) { return s.addViews(id, 0) }

func (s *Shop) addViews(id string, views int64) (int64, error) {
	return onPrimary(s, func() (int64, error) { return s.store.AddViews(id, views) })
}
