package shop

import (
	"errors"
	"strconv"
)

const versionedListingsName = "versioned-listings"

// versionedListings puts a version into each listing's key, and a write to any of
// its products gives it a new one. The old entry stays, unread, so a slow fill cannot bring it back.
//
// A listing that has a version is filled from the primary, or a lagging replica would put
// the old rows under the new key. The version outlives the listing that had none.
func versionedListings(s *server) {
	shop, locate, invalidate := s.shop, s.locateListing, s.invalidate
	versionKey := func(first string) string { return "listing-version:{" + first + "}" }
	s.locateListing = func(first string) (listingSource, error) {
		source, err := locate(first)
		if err != nil {
			return source, err
		}
		current, err := shop.cache.Get(versionKey(first))
		if current.Kind != Empty {
			source = listingSource{source.key + ":v" + strconv.FormatInt(current.Version, 10), Primary}
		}
		return source, err
	}
	s.invalidate = func(key string, written Product) error {
		// Versions need no order, only never to repeat: whichever is set last is set after every commit so far.
		next := Entry{Kind: Tombstone, Product: Product{Version: shop.listingVersions.Add(1)}}
		first := shop.listingOf(idIn(key))[0]
		return errors.Join(invalidate(key, written), shop.cache.Set(versionKey(first), next, shop.config.Listings.TTL+tombstoneLife))
	}
}
