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

	// admit comes before the cache. It refuses a read with an error, or with ErrAbsent answers "no such product".
	admit func(Request) error
	// lookup asks the cache.
	lookup func(key string) (Entry, error)
	// fill answers a read that the cache could not.
	fill func(miss) (Answer, error)
	// due says whether a hit on a copy with so long left should refresh it. It is nil if none does.
	due func(left time.Duration) bool
	// ruledOut asks the filter, where there is one, whether an id cannot exist.
	ruledOut func(id string) bool
	// lifetime is how long a fill's entry should live; 0 leaves it out of the cache.
	lifetime func(Entry) time.Duration
	// put stores a fill's entry, and reports whether the cache took it.
	put func(key string, e Entry, ttl time.Duration) (bool, error)
	// write commits an edit and then invalidates. It returns the zero Product if nothing changed.
	write func(edit) (Product, error)
	// invalidate follows a commit.
	invalidate func(key string, written Product) error
	// successor is what a write leaves in the cache, and for how long. It is nil if a write leaves no copy.
	successor func(written Product) (Entry, time.Duration)
	// keepLate caches an answer whose reader has gone.
	keepLate lateAnswer
	// preview serves a writer, who has just written the given version.
	preview func(r Request, written int64) (Answer, error)
	// export serves a batch job.
	export func(Request) (Answer, error)
	// locateListing says where the listing that begins with a product is cached.
	locateListing func(first string) (listingSource, error)
	// login is a handler of its own, beside the read path.
	login func(id string, rightPassword bool) (Admission, error)
}

// miss is a read that the cache did not answer.
type miss struct {
	id, key string
	// found is what the cache held instead: nothing, or a tombstone.
	found     Entry
	cacheDown bool
	from      Role
	// left is the life that found still had, if this is a refresh.
	left  time.Duration
	lease Token
}

func (s *server) read(r Request) (Answer, error) {
	if err := s.admit(r); err != nil {
		return rejection(err)
	}
	id, key := r.ID, s.shop.Key(r.ID)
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
// comes after the timeout fills nothing, unless the pool hands it to keepLate.
func (s *server) queryAndPut(m miss) (Answer, error) {
	late := s.keepLate
	if m.cacheDown {
		late = nil
	}
	product, err := s.shop.query(m.from, m.id, late)
	if err != nil {
		return Answer{}, err
	}
	s.shop.holdUp(s.shop.config.SlowReader, &s.shop.readerHeld, m.id)
	if !m.cacheDown && s.keep(m.key, product, m.lease) {
		err = errOutdated
	}
	return Answer{product, Miss}, err
}

// keep caches the database's answer, and reports whether the cache knew of a newer one.
func (s *server) keep(key string, product Product, lease Token) (outdated bool) {
	entry := Entry{Copy, product, lease}
	ttl := s.lifetime(entry)
	if ttl <= 0 {
		return false
	}
	stored, err := s.put(key, entry, ttl)
	if err != nil {
		s.shop.cacheErrors.Add(1)
	}
	return err == nil && !stored
}

func newServer(shop *Shop, index int) *server {
	s := &server{shop: shop, index: index, lookup: shop.cache.Get}
	s.admit = func(Request) error { return nil }
	s.fill = s.queryAndPut
	s.lifetime = func(e Entry) time.Duration {
		if !e.Exists() {
			return 0
		}
		return time.Duration(shop.config.TTL)
	}
	s.put = func(key string, e Entry, ttl time.Duration) (bool, error) { return true, shop.cache.Set(key, e, ttl) }
	s.write = s.commitAndInvalidate
	s.invalidate = func(key string, _ Product) error { return shop.cache.Delete(key) }
	s.keepLate = func(id string, product Product) { shop.clock.Go(func() { s.keep(shop.Key(id), product, 0) }) }
	s.login = func(id string, rightPassword bool) (Admission, error) {
		admission, _, err := shop.recordLogin(id, rightPassword)
		return admission, err
	}
	s.export = s.read
	s.preview = func(r Request, _ int64) (Answer, error) { return s.read(r) }
	s.locateListing = plainListing
	s.follow(shop.config.Design)
	s.defend(shop.config.Defences)
	if shop.config.Edge.Purge {
		purgeAfterWrites(s)
	}
	if shop.region != nil {
		broadcast(s)
	}
	if shop.config.LoseInvalidations > 0 {
		loseInvalidations(s)
	}
	if len(shop.config.Behind.Views) > 0 {
		countViews(s)
	}
	if shop.config.ErrorsAsAbsent {
		errorsAsAbsent(s)
	}
	return s
}

// Request is one read of a product's page.
type Request struct {
	ID string
	// Client is who asks, or empty if it did not say.
	Client string
}

// The reasons for which a request is not admitted.
var (
	// ErrAbsent is for a product known not to exist. The reader gets that as an answer, not as an error.
	ErrAbsent = errors.New("no such product")
	// ErrMalformed is for an id that no product could have.
	ErrMalformed = errors.New("the id is malformed")
	// ErrLimited is for a client that has used up its rate.
	ErrLimited = errors.New("too many requests")
)

func rejection(reason error) (Answer, error) {
	if errors.Is(reason, ErrAbsent) {
		return Answer{}, nil
	}
	return Answer{}, reason
}
