package shop

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cespare/xxhash/v2"
)

const (
	loginLife = 24 * time.Hour
	// generationLease is how long a server believes the generation that it last read.
	generationLease = time.Second
)

// cacheLogins skips the write for a success that follows a success: the lockout needs
// only to know that no failure came between them. Any cache error means a write.
//
// A failure must therefore remove the cached success, or a locked account would open.
// It leaves a tombstone, which a slower success cannot overwrite. If the cache does not
// confirm that, the success may still be there when the cache returns. So the failure
// raises a generation in the database, which voids every cached success, and is not
// answered until each server must have heard of it.
func cacheLogins(s *server) {
	shop, trusted := s.shop, &generation{shop: s.shop}
	store := func(key string, e Entry) error {
		// Lives are spread by a tenth either way, so a morning's logins do not expire together.
		life := loginLife*9/10 + time.Duration(xxhash.Sum64String(key)%uint64(loginLife/5))
		_, err := withTimeout(shop, func() (bool, error) { return shop.cache.SetUnlessOlder(key, e, life) })
		return err
	}

	succeed := func(id, key string) (Admission, error) {
		found, cacheErr := withTimeout(shop, func() (Entry, error) { return shop.cache.Get(key) })
		// An entry's one number, a product's price, holds the generation here.
		current, fresh := trusted.current()
		if cacheErr == nil && found.Kind == Copy && fresh && found.Price >= current {
			return AdmittedFromCache, nil
		}
		admission, account, err := shop.recordLogin(id, true)
		if admission == Admitted && cacheErr == nil {
			cacheErr = store(key, Entry{Kind: Copy, Product: Product{Price: current, Version: account.Version}})
		}
		if cacheErr != nil {
			shop.cacheErrors.Add(1)
		}
		return admission, err
	}

	fail := func(id, key string) (Admission, error) {
		admission, account, err := shop.recordLogin(id, false)
		// After an error the write may still commit, with a version that nobody knows.
		if err == nil && (account.Version == 0 || store(key, Entry{Kind: Tombstone, Product: Product{Version: account.Version}}) == nil) {
			return admission, nil
		}
		shop.lostInvalidations.Add(1)
		return admission, errors.Join(err, trusted.raise())
	}

	s.login = func(id string, rightPassword bool) (Admission, error) {
		if rightPassword {
			return succeed(id, LoginKey(id))
		}
		return fail(id, LoginKey(id))
	}
}

func (c *Config) validateCachedLogins() error {
	if c.Cache.Replicas > 0 && slices.Contains(c.Defences, "cache-logins") {
		return errors.New("a failover can lose a confirmed tombstone, and cache-logins would then open a locked account; use no replicas, or remove the defence")
	}
	return nil
}

// LoginKey names an account's last success in the cache.
func LoginKey(id string) string { return "login:{" + id + "}" }

// generation is one server's lease on the database's login generation.
type generation struct {
	shop     *Shop
	mu       sync.Mutex
	number   int64
	expires  time.Duration
	renewing bool
}

// current never waits: it renews the lease in the background from half way through.
func (g *generation) current() (number int64, fresh bool) {
	now := g.shop.clock.Now()
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.renewing && now >= g.expires-generationLease/2 {
		g.renewing = true
		g.shop.clock.Go(g.renew)
	}
	return g.number, now < g.expires
}

func (g *generation) renew() {
	asked := g.shop.clock.Now()
	number, err := g.add(0)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.renewing = false
	if err == nil {
		g.number, g.expires = number, asked+generationLease
	}
}

// raise returns once every lease on an earlier generation has run out.
func (g *generation) raise() error {
	_, err := g.add(1)
	if err == nil {
		g.shop.clock.Sleep(generationLease)
	}
	return err
}

func (g *generation) add(step int64) (int64, error) {
	return onPrimary(g.shop, func() (int64, error) { return g.shop.store.LoginGeneration(step) })
}
