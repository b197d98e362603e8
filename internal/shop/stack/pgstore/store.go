// Package pgstore is the shop's database on a real PostgreSQL primary and replica.
package pgstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/shop"
)

// The server sleeps whether or not the row exists, so every query holds its
// connection for the configured time. A write sleeps before it locks the row.
const (
	readSQL = `SELECT coalesce(price, 0), coalesce(version, 0), coalesce(deleted, false)
		FROM pg_sleep($2) LEFT JOIN products ON id = $1`
	setPriceSQL = `UPDATE products SET price = $3, version = version + 1
		WHERE id = (SELECT $1::text FROM pg_sleep($2)) AND NOT deleted RETURNING price, version, deleted`
	createSQL = `INSERT INTO products AS p (id, price, version) SELECT $1::text, $3::bigint, 1 FROM pg_sleep($2)
		ON CONFLICT (id) DO UPDATE SET price = excluded.price, version = p.version + 1, deleted = false
		WHERE p.deleted RETURNING price, version, deleted`
	deleteSQL = `UPDATE products SET price = 0, version = version + 1, deleted = true
		WHERE id = (SELECT $1::text FROM pg_sleep($2)) AND NOT deleted RETURNING price, version, deleted`
)

// maxConnections is what the shop may open to one of the local stack's servers. It leaves some of their 300 for probes and the outbox.
const maxConnections = 290

// Store implements shop.Store and control.ShopDatabase.
type Store struct {
	shop.Pace
	pools      [2]*pgxpool.Pool // by shop.Role
	outboxes   [2]*pgxpool.Pool
	replicaDSN string
	// open ends with Close, and takes the queries in flight with it.
	open  context.Context
	close context.CancelFunc
}

// Open connects to a seeded database. One standby stands for every replica. It opens all of
// their connections now, so that the first burst of misses does not pay for them.
func Open(ctx context.Context, primaryDSN, replicaDSN string, config shop.DatabaseConfig) (*Store, error) {
	s := &Store{replicaDSN: replicaDSN}
	if err := s.CheckConnections(config); err != nil {
		return nil, problem.Under("shop.database", err)
	}
	s.Follow(config.QueryTime)
	s.open, s.close = context.WithCancel(context.Background())
	err := s.connect(ctx, shop.Replica, replicaDSN, config.Servers(shop.Replica)*config.Connections)
	if err == nil {
		err = s.connect(ctx, shop.Primary, primaryDSN, min(config.Connections, 8))
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// CheckConnections refuses more connections than the standby takes.
func (*Store) CheckConnections(config shop.DatabaseConfig) error {
	all := config.Servers(shop.Replica) * config.Connections
	if all > maxConnections {
		return problem.At("connections", "one local standby stands for all replicas, and takes %d connections, not %d; "+
			"lower replicas × connections, or use --stack embedded or simulate", maxConnections, all)
	}
	return nil
}

func (s *Store) connect(ctx context.Context, role shop.Role, dsn string, ready int) error {
	config, err := pgxpool.ParseConfig(dsn)
	if err != nil {
		return fmt.Errorf("the address of the shop's %s: %w", role, err)
	}
	// The shop keeps to its own limit, which a step may raise.
	config.MaxConns, config.MinConns = maxConnections, int32(ready)
	// A ping would add a round trip, and a query that the shop did not count.
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Prepare(ctx, readSQL, readSQL)
		return err
	}
	s.pools[role], err = pgxpool.NewWithConfig(s.open, config)
	if err != nil {
		return fmt.Errorf("connecting the shop to its %s: %w", role, err)
	}
	for i := range ready {
		conn, err := s.pools[role].Acquire(ctx)
		if err != nil {
			return fmt.Errorf("opening the shop's connection %d of %d to its %s: %w", i+1, ready, role, err)
		}
		defer conn.Release() // Held until all are open, or one would be reused.
	}
	return s.prepareOutbox(role, dsn)
}

// Close drops the connections; queries in flight fail.
func (s *Store) Close() error {
	s.close()
	for _, pool := range append(s.pools[:], s.outboxes[:]...) {
		if pool != nil {
			pool.Close()
		}
	}
	return nil
}

// Read implements shop.Store.
func (s *Store) Read(from shop.Role, id string) (shop.Product, error) {
	return scan(s.pools[from].QueryRow(s.open, readSQL, asText(id), s.NextQueryTime().Seconds()))
}

// ReadEntry implements shop.Store.
func (s *Store) ReadEntry(from shop.Role, id string, takes shop.QueryTime) (shop.Product, error) {
	return scan(s.pools[from].QueryRow(s.open, readSQL, asText(id), s.Draw(takes).Seconds()))
}

// Version implements shop.Store.
func (s *Store) Version(from shop.Role, id string) (version int64, err error) {
	err = s.pools[from].QueryRow(s.open, `SELECT coalesce((SELECT version FROM products WHERE id = $1), 0)`, asText(id)).Scan(&version)
	return version, err
}

// SetPrice implements shop.Store.
func (s *Store) SetPrice(id string, price int64) (shop.Product, error) {
	return scan(s.pools[shop.Primary].QueryRow(s.open, setPriceSQL, asText(id), s.NextQueryTime().Seconds(), price))
}

// Create implements shop.Store.
func (s *Store) Create(id string, price int64) (shop.Product, error) {
	return scan(s.pools[shop.Primary].QueryRow(s.open, createSQL, asText(id), s.NextQueryTime().Seconds(), price))
}

// Delete implements shop.Store.
func (s *Store) Delete(id string) (shop.Product, error) {
	return scan(s.pools[shop.Primary].QueryRow(s.open, deleteSQL, asText(id), s.NextQueryTime().Seconds()))
}

// TimeQuery times a read on a connection of its own, since the shop counts on all of the pool's.
func (s *Store) TimeQuery() (time.Duration, error) {
	conn, err := pgx.Connect(s.open, s.replicaDSN)
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.Close(s.open) }()
	start := time.Now()
	_, err = scan(conn.QueryRow(s.open, readSQL, "", s.QueryTime().Seconds()))
	return time.Since(start), err
}

func scan(row pgx.Row) (product shop.Product, err error) {
	err = row.Scan(&product.Price, &product.Version, &product.Deleted)
	if errors.Is(err, pgx.ErrNoRows) {
		return shop.Product{}, nil
	}
	return product, err
}

// asText turns an id that PostgreSQL cannot hold into NULL, which matches no row.
func asText(id string) *string {
	if !utf8.ValidString(id) || strings.ContainsRune(id, 0) {
		return nil
	}
	return &id
}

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

// Seed creates the products table on the primary and fills it from the catalog.
func Seed(ctx context.Context, primaryDSN string, catalog shop.Catalog) error {
	conn, err := pgx.Connect(ctx, primaryDSN)
	if err != nil {
		return fmt.Errorf("connecting to the shop's primary: %w", err)
	}
	defer func() { _ = conn.Close(ctx) }()

	const create = `CREATE TABLE products (id text COLLATE "C" NOT NULL, price bigint NOT NULL, version bigint NOT NULL,
		deleted boolean NOT NULL DEFAULT false)`
	if _, err := conn.Exec(ctx, create+"; "+createLoginsSQL+"; "+createViewsSQL); err != nil {
		return fmt.Errorf("creating the shop's table: %w", err)
	}
	rows := pgx.CopyFromSlice(int(catalog.Len()), func(i int) ([]any, error) {
		rank := int64(i + 1)
		product := shop.Original(rank)
		return []any{catalog.ID(rank), product.Price, product.Version}, nil
	})
	if _, err := conn.CopyFrom(ctx, pgx.Identifier{"products"}, []string{"id", "price", "version"}, rows); err != nil {
		return fmt.Errorf("stocking the shop: %w", err)
	}
	// Indexing afterwards is quicker, and analysing now keeps autovacuum out of the run.
	if _, err := conn.Exec(ctx, `ALTER TABLE products ADD PRIMARY KEY (id); ANALYZE products`); err != nil {
		return fmt.Errorf("indexing the shop's products: %w", err)
	}
	return createOutbox(ctx, conn)
}
