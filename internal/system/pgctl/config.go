// Package pgctl delays or pauses a PostgreSQL replica, measures its lag and counts its queries.
package pgctl

import (
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// Config is a profile's database block.
type Config struct {
	Primary string `yaml:"primary" doc:"The PostgreSQL primary, as a URL or key=value DSN. Needed by replica-lag and pause-replication."`
	Replica string `yaml:"replica" doc:"Its streaming replica. Needed by replica-lag and pause-replication; db_qps counts here, or on the primary if this is left out."`
	Value   string `yaml:"value" doc:"A query for the value of the key $1, such as SELECT price FROM products WHERE id = $1. After a stale read it shows which server has the old one."`
}

// Hosts lists the hosts that Open may contact, without ports and without Unix
// sockets. It makes no lookup or connection.
func (c Config) Hosts() ([]string, error) {
	primary, replica, err := c.parse()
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

// parse returns nil for a DSN that is empty.
func (c Config) parse() (primary, replica *pgconn.Config, err error) {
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
