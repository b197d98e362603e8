package shop

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/cachedrill/cachedrill/internal/base/clock"
)

// read asks the cache for all of a page's entries at once, and then fills the missing ones in turn.
func (s *server) read(r Request) (Answer, error) { return s.readWith(r, (*entrySteps).resolve) }

// resolver turns the cache's reply for an entry into an answer. It returns how many of the page's retries are left.
type resolver func(e *entrySteps, id string, got Lookup, retries int) (Answer, int, error)

// readWith leaves the first entry, which has the price, to resolveFirst.
func (s *server) readWith(r Request, resolveFirst resolver) (Answer, error) {
	err := s.admit(r)
	if err != nil {
		return rejection(err)
	}
	retries := s.shop.tuning.Load().retries
	if len(s.entries) == 1 {
		e := s.entries[0]
		answer, _, err := resolveFirst(e, r.ID, e.lookup(e.key(r.ID)), retries)
		return concluded(answer, err)
	}
	p := pageReads.Get().(*pageRead)
	lookups := s.lookUpAll(r.ID, p)
	answer, retries, err := resolveFirst(s.entries[0], r.ID, lookups[0], retries)
	// Neither a product that does not exist nor a degraded page has a use for the other entries.
	for i := 1; i < len(lookups) && err == nil && answer.Exists(); i++ {
		var part Answer
		part, retries, err = s.entries[i].resolve(r.ID, lookups[i], retries)
		answer = answer.joinedBy(part.Source)
	}
	// Not deferred: a simulation that ends unwinds this task while the tasks of its lookups may still refer to p.
	pageReads.Put(p)
	return concluded(answer, err)
}

// concluded turns a fill's ErrAbsent into an answer, and leaves no part of a page that failed.
func concluded(answer Answer, err error) (Answer, error) {
	if err != nil {
		return rejection(err)
	}
	return answer, nil
}

// joinedBy gives a page the worst of its entries' sources.
func (a Answer) joinedBy(part Source) Answer {
	switch {
	case part == Degraded:
		return Answer{Source: Degraded}
	case part == Hit:
	case a.Source == Hit:
		a.Source, a.PriceCached = part, true
	case part == LastKnown:
		a.Source = part
	}
	return a
}

// resolve serves a copy, or else fills. After a failed fill it asks the cache again, since another reader may have succeeded.
func (e *entrySteps) resolve(id string, got Lookup, retries int) (Answer, int, error) {
	for source := Hit; ; source = Miss {
		if got.Err != nil {
			e.shop.cacheErrors.Add(1)
		} else if got.Found.Kind == Copy {
			return Answer{Product: got.Found.Product, Source: source}, retries, nil
		}
		answer, err := e.fill(miss{id: id, key: got.Key, found: got.Found, cacheDown: got.Err != nil, from: Replica})
		if err == nil || retries == 0 || errors.Is(err, ErrAbsent) {
			return answer, retries, err
		}
		retries--
		got = e.lookup(got.Key)
	}
}

// pageRead is the memory that the lookups of one page need. It is reused, so that a page allocates at most its keys' text.
type pageRead struct{ lookups, ask []Lookup }

var pageReads = sync.Pool{New: func() any { return new(pageRead) }}

// lookUpAll takes one round trip, whatever the defences.
func (s *server) lookUpAll(id string, p *pageRead) []Lookup {
	p.lookups = slices.Grow(p.lookups[:0], len(s.entries))[:len(s.entries)]
	lookups, release := p.lookups, s.shop.release()
	clear(lookups)
	switch {
	case s.looksUpApart:
		s.lookUpApart(s.shop.name(lookups, release, id))
		return lookups
	case s.recall != nil:
		s.lookUpUnrecalled(s.shop.name(lookups, release, id), p)
		return lookups
	case release != "" || s.shop.pages == nil || !s.shop.pages.GetPage(id, lookups):
		s.shop.cache.GetAll(s.shop.name(lookups, release, id))
	case s.reviewsLookups || slices.ContainsFunc(lookups, Lookup.missed):
		s.shop.name(lookups, release, id)
	}
	for i := 0; s.reviewsLookups && i < len(lookups); i++ {
		s.entries[i].review(&lookups[i])
	}
	return lookups
}

func (l Lookup) missed() bool { return l.Found.Kind != Copy }

// name gives each entry's lookup its key, and returns the lookups. The keys are parts of one string.
func (s *Shop) name(lookups []Lookup, release, id string) []Lookup {
	length := 0
	for _, e := range s.entries {
		length += e.keyLength(release, id)
	}
	var keys strings.Builder
	keys.Grow(length)
	for i, e := range s.entries {
		start := keys.Len()
		e.writeKey(&keys, release, id)
		lookups[i].Key = keys.String()[start:]
	}
	return lookups
}

// lookUpApart gives each lookup a task, for the defences that decide where each goes, or how long to wait for it.
func (s *server) lookUpApart(lookups []Lookup) {
	others := clock.NewGroup(s.shop.clock)
	for i := 1; i < len(lookups); i++ {
		others.Go(func() { lookups[i] = s.entries[i].lookup(lookups[i].Key) })
	}
	lookups[0] = s.entries[0].lookup(lookups[0].Key)
	others.Wait()
}

// lookUpUnrecalled asks the cache only for what the server has no copy of.
func (s *server) lookUpUnrecalled(lookups []Lookup, p *pageRead) {
	p.ask = p.ask[:0]
	for i := range lookups {
		product, held := s.recall(lookups[i].Key)
		if held {
			lookups[i].Found = Entry{Kind: Copy, Product: product}
		} else {
			p.ask = append(p.ask, lookups[i])
		}
	}
	if len(p.ask) == 0 {
		return
	}
	s.shop.cache.GetAll(p.ask)
	replies := p.ask
	for i, e := range s.entries {
		if lookups[i].Found.Kind == Empty {
			lookups[i], replies = replies[0], replies[1:]
			e.review(&lookups[i])
		}
	}
}

func (e *entrySteps) review(got *Lookup) {
	for _, see := range e.reviews {
		clock.CatchUp(e.shop.clock)
		*got = see(*got)
	}
}

// afterLookup passes each of the cache's replies through see, whether it came alone or with the rest of a page.
func (e *entrySteps) afterLookup(see func(Lookup) Lookup) {
	lookup := e.lookup
	e.lookup = func(key string) Lookup {
		got := lookup(key)
		// After a hit the task may be ahead of the others, and a defence must not learn of it early.
		clock.CatchUp(e.shop.clock)
		return see(got)
	}
	e.reviews, e.server.reviewsLookups = append(e.reviews, see), true
}

// aroundLookup is for a defence that must act before the call, or make it in its own way.
func (e *entrySteps) aroundLookup(lookup func(key string) Lookup) {
	e.server.looksUpApart = true
	e.lookup = func(key string) Lookup {
		clock.AllowAhead(e.shop.clock, false) // the defence sees the reply
		return lookup(key)
	}
}

// as is the reply under the key that the caller asked for, in place of the one that a defence chose.
func (l Lookup) as(key string) Lookup {
	l.Key = key
	return l
}
