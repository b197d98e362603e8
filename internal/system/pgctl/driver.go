// Package pgctl delays or pauses a PostgreSQL replica, measures its lag and counts its queries.
package pgctl

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cachedrill/cachedrill/internal/base/inputfile"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/dbctl"
)

// Driver is a driver.Database, SQLReader, ReplyTimer and FileChecker.
type Driver struct{}

var (
	_ driver.SQLReader   = Driver{}
	_ driver.FileChecker = Driver{}
)

// dialect is a dbctl.Dialect.
type dialect struct{}

// Open connects to the servers that config names.
func Open(config driver.DatabaseConfig) (*dbctl.Client, error) { return dbctl.Open(dialect{}, config) }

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
func (Driver) Hosts(config driver.DatabaseConfig) ([]string, error) {
	return dbctl.Hosts(dialect{}, config)
}

func hostsOf(config *pgconn.Config) (hosts []string) {
	for _, server := range append([]*pgconn.FallbackConfig{{Host: config.Host}}, config.Fallbacks...) {
		if !slices.Contains(hosts, server.Host) {
			hosts = append(hosts, server.Host)
		}
	}
	return hosts
}

func (dialect) Parse(dsn string) (dbctl.Address, error) {
	if err := (Driver{}).CheckFiles(dsn); err != nil {
		return nil, err
	}
	config, err := pgconn.ParseConfig(dsn)
	// The parser's error quotes the DSN, and cannot find the password in a malformed
	// one. An @ in the host or database is the end of a password that was cut short.
	if err != nil || strings.Contains(config.Host, "@") || strings.Contains(dsn, "://") && strings.Contains(config.Database, "@") {
		return nil, problem.At("", "the DSN is malformed, or names a file that cannot be read; "+
			"write postgres://user:password@host:5432/database for every server, or mysql:// for every one, with special characters in the password percent-encoded")
	}
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "cachedrill"
	}
	return address{config}, nil
}

// fileSettings are the settings that name a file. pgx reads each whole, as it parses an address.
var fileSettings = []struct {
	setting, variable string
	kind              inputfile.Kind
}{
	{"sslrootcert", "PGSSLROOTCERT", inputfile.Certificate},
	{"sslcert", "PGSSLCERT", inputfile.Certificate},
	{"sslkey", "PGSSLKEY", inputfile.Certificate},
	{"passfile", "PGPASSFILE", inputfile.Settings},
	{"servicefile", "PGSERVICEFILE", inputfile.Settings},
}

var (
	keywordSetting = regexp.MustCompile(`(\w+)\s*=\s*(?:'((?:[^'\\]|\\.)*)'|((?:[^\s\\]|\\.)*))`)
	backslashed    = regexp.MustCompile(`\\(.)`)
)

// settingsIn reads a URL's query, or text in the form key=value.
func settingsIn(dsn string) url.Values {
	settings := url.Values{}
	if isURL(dsn) {
		_, query, _ := strings.Cut(strings.TrimSpace(dsn), "?")
		for parameter := range strings.SplitSeq(query, "&") {
			plain, _ := url.PathUnescape(parameter) // pgx refuses a malformed one
			name, value, _ := strings.Cut(plain, "=")
			settings.Add(name, value)
		}
		return settings
	}
	for _, match := range keywordSetting.FindAllStringSubmatch(dsn, -1) {
		settings.Add(match[1], backslashed.ReplaceAllString(match[2]+match[3], "$1"))
	}
	return settings
}

func isURL(address string) bool {
	scheme, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(address)), "://")
	return scheme == "postgres" || scheme == "postgresql"
}

// CheckFiles implements driver.FileChecker. It must come before pgx sees the DSN.
func (Driver) CheckFiles(dsn string) error {
	if strings.TrimSpace(dsn) == "" {
		return nil
	}
	settings := settingsIn(dsn)
	for _, file := range fileSettings {
		if !settings.Has(file.setting) {
			settings.Set(file.setting, os.Getenv(file.variable))
		}
	}
	if err := checkFilesIn(settings); err != nil {
		return err
	}
	// A service file can name the others in its turn.
	services, _, _ := inputfile.Settings.Read(settings.Get("servicefile")) // pgx reports a missing one, if it needs it
	return checkFilesIn(settingsIn(string(services)))
}

func checkFilesIn(settings url.Values) error {
	for _, file := range fileSettings {
		for _, path := range settings[file.setting] {
			// pgx does without some files, and sslrootcert=system names none.
			_, err := file.kind.Check(path)
			if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
				return fmt.Errorf("%s: %w", file.setting, err)
			}
		}
	}
	return nil
}

type timedConn struct{ *pgconn.PgConn }

// Dialer implements driver.ReplyTimer. The DSN has its own TLS settings.
func (Driver) Dialer(dsn string, _ *tls.Config) (driver.Dialer, []string, error) {
	config, err := pgconn.ParseConfig(dsn)
	// The parser's error quotes the URL. An @ in the database is the end of a password that was cut short.
	if err != nil || strings.Contains(config.Database, "@") {
		return nil, nil, driver.ErrNotTimeable
	}
	return func(ctx context.Context) (driver.TimedConn, error) {
		c, err := pgconn.ConnectConfig(ctx, config)
		if err != nil {
			return nil, err
		}
		return timedConn{c}, nil
	}, hostsOf(config), nil
}

func (c timedConn) Fetch(ctx context.Context, size int) (time.Duration, error) {
	start := time.Now()
	// The comment keeps the statement out of db_qps.
	_, err := c.Exec(ctx, fmt.Sprintf("SELECT "+control.QueryMark+" repeat('x', %d)", size)).ReadAll()
	return time.Since(start), err
}

// Close sends no Terminate message, which a broken network could hold up.
func (c timedConn) Close() { _ = c.Conn().Close() }
