package pgstore

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/cachedrill/cachedrill/internal/shop"
)

const (
	// outboxConnections is for each server: an invalidator has one query in flight.
	outboxConnections = 2
	outboxTimeout     = 5 * time.Second
)

// A sequence would not do for positions: 7 can commit after 8, and a reader that has
// passed 8 never sees it. The head's row lock is held until the commit is visible, so positions
// appear in order, and the trigger is deferred, so the lock is held for the commit alone.
// The table is a ring, so it needs no job to trim it.
const createOutboxSQL = `
	CREATE TABLE outbox_head (position bigint NOT NULL, retention bigint NOT NULL);
	INSERT INTO outbox_head VALUES (0, %d);
	CREATE TABLE outbox (slot bigint PRIMARY KEY, position bigint NOT NULL UNIQUE, committed timestamptz NOT NULL,
		id text NOT NULL, price bigint NOT NULL, version bigint NOT NULL, deleted boolean NOT NULL);
	CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		WITH head AS (UPDATE outbox_head SET position = position + 1 RETURNING position, retention)
		INSERT INTO outbox SELECT position %% retention, position, clock_timestamp(), NEW.id, NEW.price, NEW.version, NEW.deleted FROM head
		ON CONFLICT (slot) DO UPDATE SET position = excluded.position, committed = excluded.committed,
			id = excluded.id, price = excluded.price, version = excluded.version, deleted = excluded.deleted;
		RETURN NULL;
	END $$;
	CREATE CONSTRAINT TRIGGER announce AFTER INSERT OR UPDATE ON products
		DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION announce()`

const changesSQL = `SELECT position, id, price, version, deleted, clock_timestamp() - committed
	FROM outbox WHERE position > $1 ORDER BY position LIMIT $2`

// createOutbox comes after the seeding, so that the first products are not announced as changes.
func createOutbox(ctx context.Context, conn *pgx.Conn) error {
	if _, err := conn.Exec(ctx, fmt.Sprintf(createOutboxSQL, shop.StreamRetention)); err != nil {
		return fmt.Errorf("creating the shop's outbox: %w", err)
	}
	return nil
}

// prepareOutbox opens no connection until a stream is read.
func (s *Store) prepareOutbox(role shop.Role, dsn string) error {
	config, err := pgxpool.ParseConfig(dsn)
	if err == nil {
		config.MaxConns = outboxConnections
		s.outboxes[role], err = pgxpool.NewWithConfig(s.open, config)
	}
	if err != nil {
		return fmt.Errorf("connecting to the outbox on the shop's %s: %w", role, err)
	}
	return nil
}

// Changes implements shop.Stream.
func (s *Store) Changes(from shop.Role, after shop.Position, limit int) ([]shop.Change, error) {
	ctx, cancel := context.WithTimeout(s.open, outboxTimeout)
	defer cancel()
	rows, err := s.outboxes[from].Query(ctx, changesSQL, int64(after), limit)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (c shop.Change, err error) {
		err = row.Scan(&c.Position, &c.ID, &c.Price, &c.Version, &c.Deleted, &c.Age)
		return c, err
	})
}
