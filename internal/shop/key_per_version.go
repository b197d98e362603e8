package shop

import (
	"slices"
	"strconv"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

const keyPerVersionName = "key-per-version"

// KeyPerVersion holds the settings of the key-per-version defence.
type KeyPerVersion struct {
	PointerTTL time.Duration `yaml:"pointer_ttl" doc:"How long the cache holds a product's current version. A write whose invalidation is lost stays unseen for this long. Default 1s."`
}

// SetDefaults bounds a lost invalidation by a second.
func (c *KeyPerVersion) SetDefaults() { *c = KeyPerVersion{PointerTTL: time.Second} }

// keyPerVersion caches each version of a product under a key of its own, so that no
// copy ever needs invalidating, and a slow fill writes a key that nobody asks for any more.
//
// Readers learn the version from a pointer, which is cached briefly and refilled by a
// query far cheaper than the product's. A write deletes the pointer, but nothing depends on that.
// The price is a second cache call on every read, and that query for each product in each pointer_ttl.
// Only the first of a page's entries has versions.
func keyPerVersion(s *server) {
	shop, first := s.shop, s.entries[0]
	lookup, fill, invalidate := first.lookup, first.fill, s.invalidate
	askVersion := func(id string) (Product, error) {
		version, err := shop.store.Version(Replica, id)
		return Product{Version: version}, err
	}
	// current is empty if neither the cache nor the database could say.
	current := func(key string) (_ string, cacheErr error) {
		got := lookup(pointerKey(key))
		pointer, err := got.Found, got.Err
		if err != nil {
			return "", err
		}
		if pointer.Kind == Empty {
			pointer.Product, err = shop.pools[Replica].run(askVersion, idIn(key), nil)
			if err != nil {
				return "", nil
			}
			pointer.Kind = Tombstone
			if shop.cache.Set(pointerKey(key), pointer, shop.config.KeyPerVersion.PointerTTL) != nil {
				shop.cacheErrors.Add(1)
			}
		}
		return versionedKey(key, pointer.Version), nil
	}

	first.aroundLookup(func(key string) Lookup {
		own, err := current(key)
		if own == "" {
			return Lookup{Key: key, Err: err}
		}
		return lookup(own).as(key)
	})
	// The version came from the replica before the row does, so the row is never older than its key.
	first.fill = func(m miss) (Answer, error) {
		if !m.cacheDown {
			if own, _ := current(m.key); own != "" {
				m.key = own
			} else {
				m.cacheDown = true
			}
		}
		return fill(m)
	}
	s.invalidate = func(key string, written Product) error { return invalidate(pointerKey(key), written) }
}

func pointerKey(key string) string { return "version:" + key }

func versionedKey(key string, version int64) string {
	return "v" + strconv.FormatInt(version, 10) + ":" + key
}

// validateVersionedKeys covers both defences that put a version into a key.
func (c *Config) validateVersionedKeys() error {
	var problems problem.List
	problems.Add("key_per_version.pointer_ttl", lasting(c.KeyPerVersion.PointerTTL, time.Hour))
	if slices.Contains(c.Defences, versionedListingsName) && c.Design == "write-behind" {
		problems.Addf("defences", "under write-behind a listing's new version would be filled before the database has the write; use another design")
	}
	if !slices.Contains(c.Defences, keyPerVersionName) {
		return problems.Err()
	}
	if c.Design != cacheAside {
		problems.Addf("design", "%s keeps one entry for each product, and %s one for each version; write design: %s", c.Design, keyPerVersionName, cacheAside)
	}
	for _, other := range []string{"versioned-fill", "overwrite", "warming"} {
		if slices.Contains(c.Defences, other) {
			problems.Addf("defences", "%s keeps one entry for each product, and %s one for each version; remove one", other, keyPerVersionName)
		}
	}
	return problems.Err()
}
