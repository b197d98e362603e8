package drivers

import (
	"errors"
	"slices"
	"testing"

	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/system/pgctl"
	"github.com/cachedrill/cachedrill/internal/system/valkeyctl"
	"github.com/cachedrill/cachedrill/internal/target/httptarget"
	"github.com/cachedrill/cachedrill/internal/target/valkeytarget"
)

func TestTheSchemePicksTheTarget(t *testing.T) {
	for address, want := range map[string]driver.Target{
		"https://localhost":     httptarget.Driver{},
		"REDISS://localhost":    valkeytarget.Driver{},
		"postgres://localhost/": httptarget.Driver{},
		"":                      httptarget.Driver{},
	} {
		if got := Target(address); got != want || IsCache(address) != (want == valkeytarget.Driver{}) {
			t.Errorf("%q: got %T, and IsCache is %v", address, got, IsCache(address))
		}
	}
}

type otherDatabase struct{ pgctl.Driver }

func TestANewRowTakesOnlyItsOwnSchemes(t *testing.T) {
	before := table
	t.Cleanup(func() { table = before })
	table = append(slices.Clone(table), row{schemes: map[string]string{"other": "1"}, database: otherDatabase{}})
	for config, want := range map[*driver.DatabaseConfig]driver.Database{
		{Primary: "other://localhost"}:         otherDatabase{},
		{Replica: "other://localhost"}:         otherDatabase{},
		{Primary: "postgresql://localhost"}:    pgctl.Driver{},
		{Primary: "host=localhost user=drill"}: pgctl.Driver{},
	} {
		if got := Database(*config); got != want {
			t.Errorf("%+v: got %T, want %T", config, got, want)
		}
	}
	if got := Cache("other://localhost"); got != (valkeyctl.Driver{}) {
		t.Errorf("a database's URL got the cache driver %T", got)
	}
}

func TestServerFillsInTheDefaultPort(t *testing.T) {
	for address, want := range map[string]string{"http://localhost": "80", "valkey://localhost": "6379", "https://localhost:8443/a": "8443"} {
		host, port, err := Server(address)
		if err != nil || host != "localhost" || port != want {
			t.Errorf("%q: got %q, %q, %v", address, host, port, err)
		}
	}
}

func TestOnlyAKnownURLCanBeTimed(t *testing.T) {
	for _, address := range []string{"host=localhost", "ftp://localhost", "redis://", "http://u:s3cr%zz@localhost"} {
		_, _, err := ReplyTimer(address, nil)
		if !errors.Is(err, driver.ErrNotTimeable) {
			t.Errorf("%q: got %v", address, err)
		}
	}
}
