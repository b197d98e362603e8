package pgstore

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/cachedrill/cachedrill/internal/shop"
)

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
