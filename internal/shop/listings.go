package shop

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

const maxListing = 200

// ListingConfig is the listings block.
type ListingConfig struct {
	Size int           `yaml:"size" doc:"How many products a listing has. Default 20."`
	TTL  time.Duration `yaml:"ttl" doc:"How long a cached listing lives. Default 300s."`
}

// SetDefaults gives listings the lifetime of DAX's query cache.
func (c *ListingConfig) SetDefaults() { *c = ListingConfig{Size: 20, TTL: 300 * time.Second} }

func (c *ListingConfig) validate() error {
	var problems problem.List
	problems.Add("size", between(c.Size, 1, maxListing))
	problems.Add("ttl", lasting(c.TTL, 24*time.Hour))
	return problems.Err()
}

// ListingCache holds the results of queries, each as one entry.
type ListingCache interface {
	// GetListing returns nil if the key is not held. The caller must not change the rows.
	GetListing(key string) ([]Product, error)
	SetListing(key string, rows []Product, ttl time.Duration) error
}

// ListingStore runs the query behind a listing.
type ListingStore interface {
	// ReadListing is Read for several products in one query. It has a row for each id, in order.
	ReadListing(from Role, ids []string) ([]Product, error)
}

// listingSource says where a listing is cached, and which database fills it.
type listingSource struct {
	key  string
	from Role
}

// ReadListed serves the listing that has a product, and returns the product's row in it.
//
// A listing is cached under its query, not under its products. A write knows only the
// product's own key, so it leaves the listing as it is until that expires.
func (s *Shop) ReadListed(id string) (Answer, error) {
	ids := s.listingOf(id)
	return s.servePage(func(srv *server) (Answer, error) {
		rows, source, err := srv.listing(ids)
		if err != nil {
			return Answer{}, err
		}
		return Answer{Product: rows[slices.Index(ids, id)], Source: source}, nil
	})
}

func (s *server) listing(ids []string) ([]Product, Source, error) {
	shop := s.shop
	var rows []Product
	source, cacheErr := s.locateListing(ids[0])
	if cacheErr == nil {
		rows, cacheErr = shop.cache.GetListing(source.key)
	}
	if len(rows) == len(ids) {
		return rows, Hit, nil
	}
	var read []Product // a query that timed out still writes to it
	_, err := shop.pools[source.from].run(func(string) (_ Product, err error) {
		read, err = shop.store.ReadListing(source.from, ids)
		return Product{}, err
	}, ids[0], nil)
	if err != nil {
		return nil, Miss, err
	}
	if cacheErr != nil || shop.cache.SetListing(source.key, read, shop.config.Listings.TTL) != nil {
		shop.cacheErrors.Add(1)
	}
	return read, Miss, nil
}

// listingOf returns a product and its neighbours in the catalog. One that is not in the catalog is listed alone.
func (s *Shop) listingOf(id string) []string {
	rank, known := s.catalog.Rank(id)
	if !known {
		return []string{id}
	}
	size := int64(s.config.Listings.Size)
	first := rank - (rank-1)%size
	ids := make([]string, 0, size)
	for r := first; r < first+size && r <= s.catalog.Len(); r++ {
		ids = append(ids, s.catalog.ID(r))
	}
	ids[rank-first] = id
	return ids
}

// plainListing names a listing after its first product.
func plainListing(first string) (listingSource, error) {
	return listingSource{"listing:{" + first + "}", Replica}, nil
}
