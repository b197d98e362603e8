package testapp

import (
	"context"
	"encoding/csv"
	"io"

	"github.com/jackc/pgx/v5"
)

// The ids are the same in every run. An ad's price is a hundred times its place by views.
const seedSQL = `
CREATE TABLE IF NOT EXISTS ads (id uuid PRIMARY KEY, title text NOT NULL, price_cents bigint NOT NULL, views int NOT NULL);
DELETE FROM ads;
INSERT INTO ads SELECT md5('ad' || n)::uuid, 'Bicycle, no. ' || n, 100 * n, 100000 / n FROM generate_series(1, 200) n`

// adJSON is an ad as it is served and cached.
const adJSON = `json_build_object('ad', json_build_object('id', id, 'title', title, 'price_cents', price_cents))::text`

func (a *App) seed(ctx context.Context) error {
	// A series that appears only with its first query would look like one that is missing.
	a.queries.WithLabelValues("primary")
	a.queries.WithLabelValues("replica")
	_, err := a.primary.Exec(ctx, seedSQL)
	return err
}

func (a *App) fromReplica(ctx context.Context, id string) (ad string, err error) {
	a.count("replica")
	err = a.replica.QueryRow(ctx, "SELECT "+adJSON+" FROM ads WHERE id = $1", id).Scan(&ad)
	return ad, err
}

func (a *App) fromPrimary(ctx context.Context, id string) (ad string, err error) {
	a.count("primary")
	err = a.primary.QueryRow(ctx, "SELECT "+adJSON+" FROM ads WHERE id = $1", id).Scan(&ad)
	return ad, err
}

func (a *App) storePrice(ctx context.Context, id string, cents int64) (ad string, err error) {
	a.count("primary")
	err = a.primary.QueryRow(ctx, "UPDATE ads SET price_cents = $2 WHERE id = $1 RETURNING "+adJSON, id, cents).Scan(&ad)
	return ad, err
}

// ExportCSV writes the ads as an analytics tool would, most viewed first.
func (a *App) ExportCSV(ctx context.Context, w io.Writer) error {
	rows, err := a.primary.Query(ctx, "SELECT ARRAY[title, id::text, views::text] FROM ads ORDER BY views DESC")
	if err != nil {
		return err
	}
	records, err := pgx.CollectRows(rows, pgx.RowTo[[]string])
	if err != nil {
		return err
	}
	return csv.NewWriter(w).WriteAll(append([][]string{{"title", "ad_id", "views"}}, records...))
}
