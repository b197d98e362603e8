package pgctl

import (
	"net/url"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

func TestTheGrantThatCanPauseNamesIsEnough(t *testing.T) {
	slow.Skip(t)
	postgres, err := servers.StartPostgres(t.Context())
	check(t, err)
	defer postgres.Close()
	run(t, postgres.PrimaryDSN, "CREATE ROLE pauser LOGIN PASSWORD 's3cret'")
	check(t, postgres.WaitForReplay(t.Context()))
	asPauser := func(dsn string) string {
		u, err := url.Parse(dsn)
		check(t, err)
		u.User = url.UserPassword("pauser", "s3cret")
		return u.String()
	}
	c, err := Open(driver.DatabaseConfig{Primary: asPauser(postgres.PrimaryDSN), Replica: asPauser(postgres.ReplicaDSN)})
	check(t, err)
	defer c.Close()

	check(t, c.CanMeasure())
	refusal := c.CanPause()
	wantError(t, refusal, "run: GRANT")
	_, grant, _ := strings.Cut(refusal.Error(), "run: ")
	run(t, postgres.PrimaryDSN, grant)
	check(t, postgres.WaitForReplay(t.Context()))
	check(t, c.CanPause())
	for _, want := range []bool{true, false, false} {
		check(t, c.SetPaused(want))
		if paused, err := c.Paused(); err != nil || paused != want {
			t.Errorf("paused: %v, %v; want %v", paused, err, want)
		}
	}
}
