package shop

import (
	"errors"
	"time"
)

// errOutdated comes with an answer that the cache refused because it knows of a newer one.
var errOutdated = errors.New("the cache holds a newer version")

// server is one app server. Its steps start as plain cache-aside, and each defence
// wraps those that it needs, keeping its state in its own closure.
type server struct {
	shop  *Shop
	index int

	// lookup asks the cache.
	lookup func(key string) (Entry, error)
	// fill answers a read that the cache could not.
	fill func(miss) (Answer, error)
	// lifetime is how long a fill's entry should live; 0 leaves it out of the cache.
	lifetime func(Entry) time.Duration
	// put stores a fill's entry, and reports whether the cache took it.
	put func(key string, e Entry, ttl time.Duration) (bool, error)
	// invalidate follows a commit.
	invalidate func(key string, written Product) error
}

// miss is a read that the cache did not answer.
type miss struct {
	id, key string
	// found is what the cache held instead: nothing, or a tombstone.
	found     Entry
	cacheDown bool
	from      Role
}

func (s *server) read(id string) (Answer, error) {
	key := CacheKey(id)
	for attempt, source := 0, Hit; ; attempt, source = attempt+1, Miss {
		found, err := s.lookup(key)
		if err != nil {
			s.shop.cacheErrors.Add(1)
		} else if found.Kind == Copy {
			return Answer{found.Product, source}, nil
		}
		answer, err := s.fill(miss{id: id, key: key, found: found, cacheDown: err != nil, from: Replica})
		if err == nil || attempt == s.shop.config.Retries {
			return answer, err
		}
	}
}

// queryAndPut is the plain fill. The reader itself stores the answer, so one that
// comes after the timeout fills nothing.
func (s *server) queryAndPut(m miss) (Answer, error) {
	product, err := s.shop.query(m.from, m.id)
	if err != nil {
		return Answer{}, err
	}
	answer, entry := Answer{product, Miss}, Entry{Copy, product}
	if ttl := s.lifetime(entry); ttl > 0 && !m.cacheDown {
		if stored, err := s.put(m.key, entry, ttl); err != nil {
			s.shop.cacheErrors.Add(1)
		} else if !stored {
			return answer, errOutdated
		}
	}
	return answer, nil
}

func newServer(shop *Shop, index int) *server {
	s := &server{shop: shop, index: index, lookup: shop.cache.Get}
	s.fill = s.queryAndPut
	s.lifetime = func(e Entry) time.Duration {
		if !e.Exists() {
			return 0
		}
		return time.Duration(shop.config.TTL)
	}
	s.put = func(key string, e Entry, ttl time.Duration) (bool, error) { return true, shop.cache.Set(key, e, ttl) }
	s.invalidate = func(key string, _ Product) error { return shop.cache.Delete(key) }
	s.defend(shop.config.Defences)
	return s
}
