// Package testapp is a small classified-ads service for end-to-end tests. It stands for a
// system that someone else wrote, so it imports nothing from cachedrill: its ids are
// UUIDs, its tokens expire, its replies have no version, and its faults are planted.
package testapp

import (
	"context"
	"crypto/rand"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/valkey-io/valkey-go"
)

// Options says what the service runs on. Start replaces whatever those servers hold.
type Options struct {
	CacheAddr, PrimaryDSN, ReplicaDSN string
}

// Faults are the mistakes that can be planted. The zero value is a sound service.
type Faults struct {
	// RefillRace makes a write delete the entry, which the next read refills from a replica that may be behind.
	RefillRace bool
	// LongEdgeTTL lets a proxy keep a reply for LongEdgeTTL, although nothing purges it.
	LongEdgeTTL bool
}

// How long things last.
const (
	CacheTTL      = 3 * time.Second
	EdgeTTL       = time.Second
	LongEdgeTTL   = 7 * time.Second
	TokenLifetime = 8 * time.Second
)

// App is the running service.
type App struct {
	faults           atomic.Pointer[Faults]
	cache            valkey.Client
	primary, replica *pgxpool.Pool
	queries          *prometheus.CounterVec
	apiKey           string
	server           *httptest.Server
}

// Start fills the database, empties the cache and serves on loopback.
func Start(ctx context.Context, options Options) (*App, error) {
	a := &App{
		apiKey:  rand.Text(),
		queries: prometheus.NewCounterVec(prometheus.CounterOpts{Name: "ads_sql_queries_total", Help: "Queries sent."}, []string{"server"}),
	}
	var cacheErr, primaryErr, replicaErr error
	a.cache, cacheErr = valkey.NewClient(valkey.ClientOption{InitAddress: []string{options.CacheAddr}, DisableCache: true})
	a.primary, primaryErr = pgxpool.New(ctx, options.PrimaryDSN)
	a.replica, replicaErr = pgxpool.New(ctx, options.ReplicaDSN)
	if cacheErr != nil {
		a.cache = nil
	}
	err := errors.Join(cacheErr, primaryErr, replicaErr)
	if err == nil {
		err = errors.Join(a.seed(ctx), a.Deploy(ctx, Faults{}))
	}
	if err != nil {
		a.Close()
		return nil, err
	}
	a.server = httptest.NewServer(a.routes())
	return a, nil
}

// Deploy switches to the given faults, with an empty cache.
func (a *App) Deploy(ctx context.Context, faults Faults) error {
	a.faults.Store(&faults)
	return a.cache.Do(ctx, a.cache.B().Flushall().Build()).Error()
}

// Addr is the service's host and port.
func (a *App) Addr() string { return a.server.Listener.Addr().String() }

// URL reaches the service.
func (a *App) URL() string { return a.server.URL }

// Close stops the service, and leaves its servers running.
func (a *App) Close() {
	if a.server != nil {
		a.server.Close()
	}
	if a.cache != nil {
		a.cache.Close()
	}
	for _, pool := range []*pgxpool.Pool{a.primary, a.replica} {
		if pool != nil {
			pool.Close()
		}
	}
}

// count records a query that is about to be sent.
func (a *App) count(server string) { a.queries.WithLabelValues(server).Inc() }

func (a *App) routes() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(a.queries)
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	routes.Handle("GET /v2/ads/{id}", a.authenticated(a.show))
	routes.Handle("GET /v2/ads/{id}/edit", a.authenticated(a.edit))
	routes.Handle("PATCH /v2/ads/{id}", a.authenticated(a.update))
	return routes
}

func (a *App) show(w http.ResponseWriter, r *http.Request) {
	ad, cached, err := a.read(r.Context(), r.PathValue("id"))
	edgeTTL := EdgeTTL
	if a.faults.Load().LongEdgeTTL {
		edgeTTL = LongEdgeTTL
	}
	w.Header().Set("Cache-Control", fmt.Sprintf("public, max-age=%.0f", edgeTTL.Seconds()))
	w.Header().Set("X-App-Cache", map[bool]string{true: "hit", false: "miss"}[cached])
	respond(w, ad, err)
}

// edit is what the seller's form loads, and is never cached.
func (a *App) edit(w http.ResponseWriter, r *http.Request) {
	ad, err := a.fromPrimary(r.Context(), r.PathValue("id"))
	w.Header().Set("Cache-Control", "no-store")
	respond(w, ad, err)
}

func (a *App) update(w http.ResponseWriter, r *http.Request) {
	var change struct {
		Cents *int64 `json:"price_cents"`
	}
	if err := json.NewDecoder(r.Body).Decode(&change); err != nil || change.Cents == nil {
		http.Error(w, "price_cents must be a whole number", http.StatusBadRequest)
		return
	}
	respond(w, "{}", a.write(r.Context(), r.PathValue("id"), *change.Cents))
}

func respond(w http.ResponseWriter, body string, err error) {
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		http.Error(w, "no such ad", http.StatusNotFound)
	case err != nil:
		w.Header().Set("Cache-Control", "no-store")
		http.Error(w, err.Error(), http.StatusInternalServerError)
	default:
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, body) // the client has gone
	}
}

// EdgeConfig is the inside of an nginx http block that caches the service for as long as its replies allow.
func (a *App) EdgeConfig(port int) string {
	return fmt.Sprintf(`proxy_cache_path cache keys_zone=ads:1m;
upstream ads { server %s; keepalive 16; }
server {
  listen 127.0.0.1:%d;
  location / {
    proxy_pass http://ads;
    proxy_http_version 1.1;
    proxy_set_header Connection "";
    proxy_cache ads;
    add_header X-Cache-Status $upstream_cache_status always;
  }
}`, a.Addr(), port)
}

// LoginScript is a shell script that prints a token: the API key and the time of issue.
func (a *App) LoginScript() string { return "#!/bin/sh\necho " + a.apiKey + ".$(date +%s)\n" }

// APIKey is the part that all tokens share.
func (a *App) APIKey() string { return a.apiKey }

func (a *App) authenticated(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		stamp, known := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "+a.apiKey+".")
		issued, err := strconv.ParseInt(stamp, 10, 64)
		if !known || err != nil || time.Since(time.Unix(issued, 0)) > TokenLifetime {
			http.Error(w, "the token is missing or has expired", http.StatusUnauthorized)
			return
		}
		next(w, r)
	}
}

// read is cache-aside over the replica.
func (a *App) read(ctx context.Context, id string) (ad string, cached bool, err error) {
	ad, err = a.cache.Do(ctx, a.cache.B().Get().Key("ad:"+id).Build()).ToString()
	if err == nil {
		return ad, true, nil
	}
	ad, err = a.fromReplica(ctx, id)
	if err != nil {
		return "", false, err
	}
	// NX keeps a slow refill from replacing what a write put there meanwhile.
	err = a.cache.Do(ctx, a.cache.B().Set().Key("ad:"+id).Value(ad).Nx().Px(CacheTTL).Build()).Error()
	if valkey.IsValkeyNil(err) {
		err = nil
	}
	return ad, false, err
}

// write caches the new ad itself, so that no refill is needed until the replica has had CacheTTL to catch up.
func (a *App) write(ctx context.Context, id string, cents int64) error {
	ad, err := a.storePrice(ctx, id, cents)
	if err != nil {
		return err
	}
	if a.faults.Load().RefillRace {
		return a.cache.Do(ctx, a.cache.B().Del().Key("ad:"+id).Build()).Error()
	}
	return a.cache.Do(ctx, a.cache.B().Set().Key("ad:"+id).Value(ad).Px(CacheTTL).Build()).Error()
}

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
