// Package drivers is the table from URL scheme to driver. Other packages reach a driver only through it.
package drivers

import (
	"cmp"
	"crypto/tls"
	"net/url"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/system/httptimer"
	"github.com/cachedrill/cachedrill/internal/system/memcachedctl"
	"github.com/cachedrill/cachedrill/internal/system/mysqlctl"
	"github.com/cachedrill/cachedrill/internal/system/pgctl"
	"github.com/cachedrill/cachedrill/internal/system/valkeyctl"
	"github.com/cachedrill/cachedrill/internal/target/httptarget"
	"github.com/cachedrill/cachedrill/internal/target/valkeytarget"
)

// row is one kind of server. A role that it cannot play is nil.
type row struct {
	// schemes gives each scheme's default port.
	schemes  map[string]string
	target   driver.Target
	cache    driver.Cache
	database driver.Database
	timer    driver.ReplyTimer
}

// table's first row for each role also gets the addresses that no row claims. That driver either
// understands them, as PostgreSQL does "host=db user=drill", or says what to write.
var table = []row{
	{
		schemes: map[string]string{"http": "80", "https": "443"},
		target:  httptarget.Driver{}, timer: httptimer.Driver{},
	},
	{
		schemes: map[string]string{"redis": "6379", "rediss": "6379", "valkey": "6379", "valkeys": "6379"},
		target:  valkeytarget.Driver{}, cache: valkeyctl.Driver{}, timer: valkeyctl.Driver{},
	},
	{
		schemes: map[string]string{"memcached": "11211", "memcacheds": "11211"},
		cache:   memcachedctl.Driver{}, timer: memcachedctl.Driver{},
	},
	{
		schemes:  map[string]string{"postgres": "5432", "postgresql": "5432"},
		database: pgctl.Driver{}, timer: pgctl.Driver{},
	},
	{
		schemes:  map[string]string{"mysql": "3306", "mariadb": "3306"},
		database: mysqlctl.Driver{}, timer: mysqlctl.Driver{},
	},
}

// Target returns the driver for a target's URL.
func Target(address string) driver.Target {
	return find(address, func(r row) driver.Target { return r.target })
}

// Cache returns the driver for a cache's URL.
func Cache(address string) driver.Cache {
	return find(address, func(r row) driver.Cache { return r.cache })
}

// Database returns the driver for a database's addresses.
func Database(config driver.DatabaseConfig) driver.Database {
	return find(cmp.Or(config.Primary, config.Replica), func(r row) driver.Database { return r.database })
}

// IsCache reports whether a target's URL leads straight to a cache, with no application in front of it.
func IsCache(address string) bool {
	r := rowOf(address)
	return r.target != nil && r.cache != nil
}

// ReplyTimer returns a way to time the replies at a URL, and the hosts that it would contact.
func ReplyTimer(address string, trust *tls.Config) (driver.Dialer, []string, error) {
	address = strings.TrimSpace(address)
	timer := rowOf(address).timer
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || timer == nil {
		return nil, nil, driver.ErrNotTimeable // the parser's own error would quote the password
	}
	return timer.Dialer(address, trust)
}

// CheckFiles checks the files that a ReplyTimer's address names, if it can name any.
func CheckFiles(address string) error {
	checker, namesFiles := rowOf(address).timer.(driver.FileChecker)
	if !namesFiles {
		return nil
	}
	return checker.CheckFiles(address)
}

// Server returns a URL's host and port, which may be its scheme's default.
func Server(address string) (host, port string, err error) {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil {
		return "", "", err
	}
	return u.Hostname(), cmp.Or(u.Port(), rowOf(address).schemes[u.Scheme]), nil
}

func find[Driver comparable](address string, role func(row) Driver) Driver {
	var none Driver
	first := slices.IndexFunc(table, func(r row) bool { return role(r) != none })
	return cmp.Or(role(rowOf(address)), role(table[first]))
}

// rowOf returns the zero row if none has the address's scheme.
func rowOf(address string) row {
	scheme, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(address)), "://")
	for _, r := range table {
		if r.schemes[scheme] != "" {
			return r
		}
	}
	return row{}
}
