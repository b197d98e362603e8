// Package pgctl delays or pauses a PostgreSQL replica, measures its lag and counts its queries.
package pgctl

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/driver"
)

// Config is driver.DatabaseConfig.
type Config = driver.DatabaseConfig

// Driver is a driver.Database, SQLReader, ReplyTimer and FileChecker.
type Driver struct{}

// Open implements driver.Database.
func (Driver) Open(config driver.DatabaseConfig) (driver.DatabaseClient, error) {
	c, err := Open(config)
	if err != nil {
		return nil, err
	}
	return c, nil
}

// QueryCountSource implements driver.Database.
func (Driver) QueryCountSource() string { return "pg_stat_statements" }

// Server implements driver.Database.
func (Driver) Server(dsn string) (host, port string, err error) {
	config, err := pgconn.ParseConfig(strings.TrimSpace(dsn))
	if err != nil {
		return "", "", errors.New("the DSN is malformed")
	}
	return config.Host, strconv.Itoa(int(config.Port)), nil
}

// Hosts implements driver.Database. It leaves out Unix sockets.
func (d Driver) Hosts(c driver.DatabaseConfig) ([]string, error) {
	err := errors.Join(problem.Under("primary", d.CheckFiles(c.Primary)), problem.Under("replica", d.CheckFiles(c.Replica)))
	if err != nil {
		return nil, err
	}
	primary, replica, err := parseDSNs(c)
	if err != nil {
		return nil, err
	}
	var hosts []string
	for _, config := range []*pgconn.Config{primary, replica} {
		if config == nil {
			continue
		}
		for _, way := range append([]*pgconn.FallbackConfig{{Host: config.Host}}, config.Fallbacks...) {
			if network, _ := pgconn.NetworkAddress(way.Host, way.Port); network != "unix" && !slices.Contains(hosts, way.Host) {
				hosts = append(hosts, way.Host)
			}
		}
	}
	return hosts, nil
}

// parseDSNs returns nil for a DSN that is empty.
func parseDSNs(c driver.DatabaseConfig) (primary, replica *pgconn.Config, err error) {
	var problems problem.List
	parse := func(key, dsn string) *pgconn.Config {
		dsn = strings.TrimSpace(dsn)
		if dsn == "" {
			return nil
		}
		config, err := pgconn.ParseConfig(dsn)
		// The parser's error quotes the DSN, and cannot find the password in a malformed
		// one. An @ in the host or database is the end of a password that was cut short.
		if err != nil || strings.Contains(config.Host, "@") || strings.Contains(dsn, "://") && strings.Contains(config.Database, "@") {
			problems.Addf(key, "the DSN is malformed, or names a file that cannot be read; "+
				"write postgres://user:password@host:5432/database, with special characters in the password percent-encoded")
			return nil
		}
		if config.RuntimeParams["application_name"] == "" {
			config.RuntimeParams["application_name"] = "cachedrill"
		}
		return config
	}
	primary, replica = parse("primary", c.Primary), parse("replica", c.Replica)
	return primary, replica, problems.Err()
}
