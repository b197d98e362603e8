package netprobe

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

type postgresConn struct{ *pgconn.PgConn }

func postgresDialer(dsn string) (dialer, []string, error) {
	config, err := pgconn.ParseConfig(dsn)
	// The parser's error quotes the URL. An @ in the database is the end of a password that was cut short.
	if err != nil || strings.Contains(config.Database, "@") {
		return nil, nil, errMalformed
	}
	hosts := []string{config.Host}
	for _, fallback := range config.Fallbacks {
		if !slices.Contains(hosts, fallback.Host) {
			hosts = append(hosts, fallback.Host)
		}
	}
	return func(ctx context.Context) (conn, error) {
		c, err := pgconn.ConnectConfig(ctx, config)
		if err != nil {
			return nil, err
		}
		return postgresConn{c}, nil
	}, hosts, nil
}

func (c postgresConn) fetch(ctx context.Context, size int) (time.Duration, error) {
	start := time.Now()
	// The comment keeps the statement out of db_qps.
	_, err := c.Exec(ctx, fmt.Sprintf("SELECT "+control.QueryMark+" repeat('x', %d)", size)).ReadAll()
	return time.Since(start), err
}

// close says no goodbye, which a broken path could hold up.
func (c postgresConn) close() { _ = c.Conn().Close() }
