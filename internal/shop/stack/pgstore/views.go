package pgstore

import "github.com/cachedrill/cachedrill/internal/shop"

const (
	createViewsSQL = `CREATE TABLE views (id text COLLATE "C" PRIMARY KEY, views bigint NOT NULL)`
	readViewsSQL   = `SELECT coalesce(views, 0) FROM pg_sleep($2) LEFT JOIN views ON id = $1`
	addViewsSQL    = `INSERT INTO views AS v SELECT $1::text, $3::bigint FROM pg_sleep($2)
		ON CONFLICT (id) DO UPDATE SET views = v.views + excluded.views RETURNING views`
)

// AddViews implements shop.ViewStore.
func (s *Store) AddViews(id string, views int64) (all int64, err error) {
	primary, seconds := s.pools[shop.Primary], s.NextQueryTime().Seconds()
	if views == 0 {
		err = primary.QueryRow(s.open, readViewsSQL, asText(id), seconds).Scan(&all)
	} else {
		err = primary.QueryRow(s.open, addViewsSQL, asText(id), seconds, views).Scan(&all)
	}
	return all, err
}
