// Package mysqlctl delays or pauses a MySQL or MariaDB replica, measures its lag and counts its queries.
package mysqlctl

import (
	"context"
	"crypto/tls"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/dbctl"
)

// Driver is a driver.Database, SQLReader, ReplyTimer and FileChecker.
type Driver struct{}

var (
	_ driver.SQLReader     = Driver{}
	_ driver.FileChecker   = Driver{}
	_ control.ClientLister = timedConn{}
)

// dialect is a dbctl.Dialect.
type dialect struct{}

func (dialect) Parse(dsn string) (dbctl.Address, error) { return parse(dsn) }

// Open implements driver.Database.
func (Driver) Open(config driver.DatabaseConfig) (driver.DatabaseClient, error) {
	c, err := dbctl.Open(dialect{}, config)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// QueryCountSource implements driver.Database.
func (Driver) QueryCountSource() string { return "SHOW GLOBAL STATUS" }

// Hosts implements driver.Database. It leaves out Unix sockets.
func (Driver) Hosts(config driver.DatabaseConfig) ([]string, error) {
	return dbctl.Hosts(dialect{}, config)
}

// Server implements driver.Database.
func (Driver) Server(dsn string) (host, port string, err error) {
	a, err := parse(dsn)
	if err != nil {
		return "", "", err
	}
	if a.socket != "" {
		return a.socket, "", nil
	}
	return a.host, a.port, nil
}

// CheckFiles implements driver.FileChecker.
func (Driver) CheckFiles(dsn string) error {
	_, err := parse(dsn)
	return err
}

// Dialer implements driver.ReplyTimer. The URL has its own TLS settings.
func (Driver) Dialer(dsn string, _ *tls.Config) (driver.Dialer, []string, error) {
	a, err := parse(dsn)
	if err != nil {
		return nil, nil, err
	}
	return func(ctx context.Context) (driver.TimedConn, error) {
		c, err := a.connect(ctx, 0)
		if err != nil {
			return nil, asCut(err)
		}
		return timedConn{c}, nil
	}, a.Hosts(), nil
}

type timedConn struct{ *conn }

func (c timedConn) Fetch(ctx context.Context, size int) (time.Duration, error) {
	var err error
	start := time.Now()
	if size == 0 {
		err = c.sql.PingContext(ctx)
	} else {
		_, err = c.Query(ctx, fmt.Sprintf("SELECT REPEAT('x', %d)", size))
	}
	return time.Since(start), asCut(err)
}

// asCut brings back the cause of a lost connection, which the library only logs.
func asCut(err error) error {
	if errors.Is(err, mysql.ErrInvalidConn) || errors.Is(err, sqldriver.ErrBadConn) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// Clients implements control.ClientLister.
func (c timedConn) Clients(ctx context.Context) (own string, others []string, err error) {
	sessions, err := processList(func(statement string) (dbctl.Table, error) { return c.Query(ctx, statement) })
	for _, session := range sessions {
		host := session["Host"]
		if port := strings.LastIndex(host, ":"); port >= 0 {
			host = host[:port]
		}
		if host == "localhost" {
			host = "127.0.0.1"
		}
		if session["Id"] == c.number {
			own = host
		} else if c.own.isApplication(session) {
			others = append(others, host)
		}
	}
	return own, others, err
}
