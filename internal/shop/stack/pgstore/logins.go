package pgstore

import (
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/cachedrill/cachedrill/internal/shop"
)

const (
	createLoginsSQL = `CREATE TABLE logins (id text COLLATE "C" PRIMARY KEY, failures bigint NOT NULL, version bigint NOT NULL);
		CREATE TABLE login_generation AS SELECT 0::bigint AS generation`
	recordLoginSQL = `INSERT INTO logins AS l
		SELECT id, CASE WHEN $3 THEN 0 ELSE 1 END, 1 FROM products WHERE id = (SELECT $1::text FROM pg_sleep($2))
		ON CONFLICT (id) DO UPDATE SET version = l.version + 1,
			failures = CASE WHEN l.failures >= $4 THEN l.failures WHEN $3 THEN 0 ELSE l.failures + 1 END
		RETURNING failures, version`
	readGenerationSQL  = `SELECT generation FROM login_generation, pg_sleep($1)`
	raiseGenerationSQL = `UPDATE login_generation SET generation = generation + (SELECT $2::bigint FROM pg_sleep($1)) RETURNING generation`
)

// RecordLogin implements shop.LoginStore.
func (s *Store) RecordLogin(id string, succeeded bool) (account shop.Account, err error) {
	row := s.pools[shop.Primary].QueryRow(s.open, recordLoginSQL, asText(id), s.NextQueryTime().Seconds(), succeeded, shop.LockAfter)
	err = row.Scan(&account.Failures, &account.Version)
	if errors.Is(err, pgx.ErrNoRows) {
		return shop.Account{}, nil
	}
	return account, err
}

// LoginGeneration implements shop.LoginStore.
func (s *Store) LoginGeneration(step int64) (generation int64, err error) {
	primary, seconds := s.pools[shop.Primary], s.NextQueryTime().Seconds()
	if step == 0 {
		err = primary.QueryRow(s.open, readGenerationSQL, seconds).Scan(&generation)
	} else {
		err = primary.QueryRow(s.open, raiseGenerationSQL, seconds, step).Scan(&generation)
	}
	return generation, err
}
