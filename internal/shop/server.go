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
	// entries has the steps for each of the page's entries. Writes concern only the first.
	entries []*entrySteps
	// looksUpApart is set if a defence keeps the lookups of a page from being one call.
	looksUpApart bool
	// reviewsLookups is set if a defence sees the cache's replies.
	reviewsLookups bool

	// admit comes before the cache. It refuses a read with an error, or with ErrAbsent answers "no such product".
	admit func(Request) error
	// recall answers a lookup from the server's own memory. It is nil if the server keeps no copies.
	recall func(key string) (Product, bool)
	// ruledOut asks the filter, where there is one, whether an id cannot exist.
	ruledOut func(id string) bool
	// write commits an edit and then invalidates. It returns the zero Product if nothing changed.
	write func(edit) (Product, error)
	// invalidate follows a commit.
	invalidate func(key string, written Product) error
	// successor is what a write leaves in the cache, and for how long. It is nil if a write leaves no copy.
	successor func(written Product) (Entry, time.Duration)
	// preview serves a writer, who has just written the given version.
	preview func(r Request, written int64) (Answer, error)
	// export serves a batch job.
	export func(Request) (Answer, error)
	// locateListing says where the listing that begins with a product is cached.
	locateListing func(first string) (listingSource, error)
	// login is a handler of its own, beside the read path.
	login func(id string, rightPassword bool) (Admission, error)
}

// entrySteps are how one server reads one of the page's entries.
type entrySteps struct {
	*entry
	server *server

	// lookup asks the cache. Defences change it through afterLookup and aroundLookup.
	lookup func(key string) Lookup
	// reviews are what lookup does after its call, for a reply that came with the rest of a page.
	reviews []func(Lookup) Lookup
	// fill answers a read that the cache could not.
	fill func(miss) (Answer, error)
	// due says whether a hit on a copy with so long left should refresh it. It is nil if none does.
	due func(left time.Duration) bool
	// lifetime is how long a fill's entry should live; 0 leaves it out of the cache.
	lifetime func(Entry) time.Duration
	// put stores a fill's entry, and reports whether the cache took it.
	put func(key string, e Entry, ttl time.Duration) (bool, error)
	// keepLate caches an answer whose reader has gone.
	keepLate lateAnswer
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

// queryAndPut is the plain fill. The reader itself stores the answer, so one that
// comes after the timeout fills nothing, unless the pool hands it to keepLate.
func (e *entrySteps) queryAndPut(m miss) (Answer, error) {
	late := e.keepLate
	if m.cacheDown {
		late = nil
	}
	product, err := e.query(m.from, m.id, late)
	if err != nil {
		return Answer{}, err
	}
	if e.index == 0 {
		e.shop.holdUp(e.shop.config.SlowReader, &e.shop.readerHeld, m.id)
	}
	if !m.cacheDown && e.keep(m.key, product, m.lease) {
		err = errOutdated
	}
	return Answer{Product: product, Source: Miss}, err
}

// keep caches the database's answer, and reports whether the cache knew of a newer one.
func (e *entrySteps) keep(key string, product Product, lease Token) (outdated bool) {
	copied := Entry{Copy, product, lease}
	ttl := e.lifetime(copied)
	if ttl <= 0 {
		return false
	}
	stored, err := e.put(key, copied, ttl)
	if err != nil {
		e.shop.cacheErrors.Add(1)
	}
	return err == nil && !stored
}

func newEntrySteps(s *server, of *entry) *entrySteps {
	shop, e := s.shop, &entrySteps{entry: of, server: s}
	e.lookup = func(key string) Lookup {
		found, err := shop.cache.Get(key)
		return Lookup{Key: key, Found: found, Err: err}
	}
	e.fill = e.queryAndPut
	e.lifetime = func(filled Entry) time.Duration {
		if !filled.Exists() {
			return 0
		}
		return e.ttl()
	}
	e.put = func(key string, filled Entry, ttl time.Duration) (bool, error) {
		return true, shop.cache.Set(key, filled, ttl)
	}
	e.keepLate = func(id string, product Product) { shop.clock.Go(func() { e.keep(e.key(id), product, 0) }) }
	return e
}

func newServer(shop *Shop, index int, defences []string) *server {
	s := &server{shop: shop, index: index}
	for _, of := range shop.entries {
		s.entries = append(s.entries, newEntrySteps(s, of))
	}
	s.admit = func(Request) error { return nil }
	s.write = s.commitAndInvalidate
	s.invalidate = func(key string, _ Product) error { return shop.cache.Delete(key) }
	s.login = func(id string, rightPassword bool) (Admission, error) {
		admission, _, err := shop.recordLogin(id, rightPassword)
		return admission, err
	}
	s.export = s.read
	s.preview = func(r Request, _ int64) (Answer, error) { return s.read(r) }
	s.locateListing = plainListing
	s.follow(shop.config.Design)
	s.defend(defences)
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
