// Package testapp is a small classified-ads service for end-to-end tests. It stands for a
// system that someone else wrote, so it imports nothing from cachedrill: its ids are
// UUIDs, its tokens expire, its replies have no version, and its faults are planted.
package testapp

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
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
