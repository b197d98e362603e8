package pgstore

import (
	"github.com/jackc/pgx/v5"

	"github.com/cachedrill/cachedrill/internal/shop"
)

const listingSQL = `WITH pause AS MATERIALIZED (SELECT pg_sleep($2))
	SELECT coalesce(price, 0), coalesce(version, 0), coalesce(deleted, false)
	FROM pause, unnest($1::text[]) WITH ORDINALITY AS listed (id, place) LEFT JOIN products USING (id) ORDER BY place`

// ReadListing implements shop.ListingStore.
func (s *Store) ReadListing(from shop.Role, ids []string) ([]shop.Product, error) {
	texts := make([]*string, len(ids))
	for i, id := range ids {
		texts[i] = asText(id)
	}
	rows, err := s.pools[from].Query(s.open, listingSQL, texts, s.NextQueryTime().Seconds())
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (shop.Product, error) { return scan(row) })
}
