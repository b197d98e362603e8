package pgctl

import (
	"context"
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

type timedConn struct{ *pgconn.PgConn }

// Dialer implements driver.ReplyTimer. The DSN has its own TLS settings.
func (Driver) Dialer(dsn string, _ *tls.Config) (driver.Dialer, []string, error) {
	config, err := pgconn.ParseConfig(dsn)
	// The parser's error quotes the URL. An @ in the database is the end of a password that was cut short.
	if err != nil || strings.Contains(config.Database, "@") {
		return nil, nil, driver.ErrNotTimeable
	}
	hosts := []string{config.Host}
	for _, fallback := range config.Fallbacks {
		if !slices.Contains(hosts, fallback.Host) {
			hosts = append(hosts, fallback.Host)
		}
	}
	return func(ctx context.Context) (driver.TimedConn, error) {
		c, err := pgconn.ConnectConfig(ctx, config)
		if err != nil {
			return nil, err
		}
		return timedConn{c}, nil
	}, hosts, nil
}

func (c timedConn) Fetch(ctx context.Context, size int) (time.Duration, error) {
	start := time.Now()
	// The comment keeps the statement out of db_qps.
	_, err := c.Exec(ctx, fmt.Sprintf("SELECT "+control.QueryMark+" repeat('x', %d)", size)).ReadAll()
	return time.Since(start), err
}

// Close says no goodbye, which a broken path could hold up.
func (c timedConn) Close() { _ = c.Conn().Close() }
