package pgctl

import (
	"context"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

var (
	_ control.Replica       = (*Control)(nil)
	_ control.ReplicaServer = (*Control)(nil)
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "s3cr") {
		t.Fatalf("got %v, want %q and no password", err, part)
	}
}

func TestHosts(t *testing.T) {
	t.Setenv("PGHOST", "env.example")
	for config, want := range map[*driver.DatabaseConfig][]string{
		{}: nil,
		{Primary: "postgres://u@a.example:1,[::1]:2/db", Replica: "host=b.example,/tmp,a.example"}: {"a.example", "::1", "b.example"},
		{Replica: "dbname=shop"}:                            {"env.example"},
		{Primary: "postgres://localhost/db?host=q.example"}: {"q.example"},
		{Primary: "host=/var/run/postgresql"}:               nil,
	} {
		if got, err := (Driver{}).Hosts(*config); err != nil || !slices.Equal(got, want) {
			t.Errorf("%+v: got %q, %v; want %q", config, got, err, want)
		}
	}
	for _, dsn := range []string{"postgres://u:s3cr%zz@h/db", "password='s3cret", "postgres://u:12/s3cret@h", "password=x s3cret"} {
		_, err := Driver{}.Hosts(driver.DatabaseConfig{Replica: dsn})
		wantError(t, err, "replica: ")
	}
}

// pair is one primary and replica, shared by the subtests because it is slow to start.
type pair struct{ *servers.Postgres }

func run(t *testing.T, dsn string, statements ...string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), dsn)
	check(t, err)
	defer conn.Close(context.Background())
	for _, statement := range statements {
		_, err := conn.Exec(t.Context(), statement)
		check(t, err)
	}
}

func (p pair) onPrimary(t *testing.T, statements ...string) {
	t.Helper()
	run(t, p.PrimaryDSN, statements...)
	check(t, p.WaitForReplay(t.Context()))
}

func open(t *testing.T, primary, replica string) *Control {
	t.Helper()
	c, err := Open(driver.DatabaseConfig{Primary: primary, Replica: replica})
	check(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func as(user, password, dsn string) string {
	u, _ := url.Parse(dsn)
	u.User = url.UserPassword(user, password)
	return u.String()
}

func TestOnRealServers(t *testing.T) {
	slow.Skip(t)
	postgres, err := servers.StartPostgres(t.Context())
	check(t, err)
	defer postgres.Close()
	p := pair{postgres}
	t.Run("queries", p.queries)
	t.Run("values", p.values)
	t.Run("lag", p.lag)
	t.Run("remedies", p.remedies)
	t.Run("restore", p.restore)
	t.Run("pooler", p.pooler)
	t.Run("hidden cluster", p.hiddenCluster)
}

func total(t *testing.T, c *Control) (sum float64) {
	t.Helper()
	calls, err := c.Queries()
	check(t, err)
	for _, n := range calls {
		sum += n
	}
	return sum
}

func (p pair) queries(t *testing.T) {
	p.onPrimary(t, "CREATE DATABASE other")
	elsewhere := strings.Replace(p.ReplicaDSN, "/postgres?", "/other?", 1)
	c, primaryOnly := open(t, p.PrimaryDSN, p.ReplicaDSN), open(t, p.PrimaryDSN, "")
	before, primaryBefore := total(t, c), total(t, primaryOnly)

	run(t, p.ReplicaDSN, slices.Repeat([]string{"SELECT 1", "SELECT now()"}, 20)...)
	run(t, elsewhere, "SELECT 1")
	run(t, p.PrimaryDSN, "SELECT 1")
	check(t, c.CanDelay())
	check(t, c.SetDelay(control.Delay{}))
	_, err := c.Lag(time.Second)
	check(t, err)
	total(t, c)
	if replica, primary := total(t, c)-before, total(t, primaryOnly)-primaryBefore; replica != 41 || primary != 1 {
		t.Errorf("counted %v on both servers and %v on the primary, want 41 and 1", replica, primary)
	}

	_, err = open(t, "", elsewhere).Queries()
	wantError(t, err, "CREATE EXTENSION pg_stat_statements")
	_, err = open(t, "", p.ReplicaDSN+"&pg_stat_statements.track=none").Queries()
	wantError(t, err, "counts nothing")
	_, err = open(t, "", "").Queries()
	wantError(t, err, "no database")
}

func (p pair) lag(t *testing.T) {
	const delay = 300 * time.Millisecond
	c := open(t, p.PrimaryDSN, p.ReplicaDSN)
	check(t, c.SetDelay(control.Delay{Length: delay, Override: true}))
	time.Sleep(delay)
	if lag, err := c.Lag(time.Minute); err != nil || lag < delay*9/10 || lag == time.Minute {
		t.Errorf("measured %v, %v; want about %v", lag, err, delay)
	}
	if lag, err := c.Lag(delay / 10); err != nil || lag != delay/10 {
		t.Errorf("got %v, %v; want the limit", lag, err)
	}

	// The undo must get through although the connection was cut meanwhile.
	run(t, p.ReplicaDSN, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'cachedrill'")
	check(t, c.SetDelay(control.Delay{}))
	least := time.Minute
	for range 10 {
		lag, err := c.Lag(time.Minute)
		check(t, err)
		t.Log(lag)
		least = min(least, lag)
	}
	if least > delay/2 {
		t.Errorf("still %v behind", least)
	}
}

// remedies runs the very grants that the errors ask for.
func (p pair) remedies(t *testing.T) {
	p.onPrimary(t, "CREATE USER drill PASSWORD 's3cret'")
	follow := func(err error) {
		t.Helper()
		wantError(t, err, "on the primary, run: GRANT")
		_, grants, _ := strings.Cut(err.Error(), "run: ")
		p.onPrimary(t, grants)
	}
	c := open(t, as("drill", "s3cret", p.PrimaryDSN), as("drill", "s3cret", p.ReplicaDSN))
	follow(c.CanDelay())
	check(t, c.CanDelay())
	check(t, c.SetDelay(control.Delay{Length: 20 * time.Millisecond, Override: true}))
	_, err := c.Lag(time.Second)
	check(t, err)
	_, err = c.Delay()
	follow(err)
	_, err = c.Delay()
	check(t, err)
	check(t, c.SetDelay(control.Delay{}))
	_, err = c.Queries()
	follow(err)
	total(t, c)

	wantError(t, open(t, p.PrimaryDSN, p.PrimaryDSN).CanDelay(), "not a standby")
	wantError(t, open(t, p.ReplicaDSN, p.ReplicaDSN).CanDelay(), "primary is a standby")
	wantError(t, open(t, p.PrimaryDSN, "").CanDelay(), "both needed")
	_, err = Open(driver.DatabaseConfig{Primary: p.PrimaryDSN, Replica: as("drill", "s3cret-wrong", p.ReplicaDSN)})
	wantError(t, err, "replica: ")
}

func (p pair) restore(t *testing.T) {
	c := open(t, p.PrimaryDSN, p.ReplicaDSN)
	roundTrip := func(want control.Delay) {
		t.Helper()
		for _, setting := range []control.Delay{{Length: time.Second, Override: true}, want} {
			check(t, c.SetDelay(setting))
			if got, err := c.Delay(); err != nil || got != setting {
				t.Errorf("got %+v, %v; want %+v", got, err, setting)
			}
		}
	}
	roundTrip(control.Delay{})
	roundTrip(control.Delay{Override: true})
	roundTrip(control.Delay{Length: 40 * time.Millisecond, Override: true})

	// A delay from the server's own file shows through once the override is gone.
	var file string
	check(t, c.replica.row("SELECT current_setting('config_file')", &file))
	conf, err := os.OpenFile(file, os.O_APPEND|os.O_WRONLY, 0)
	check(t, err)
	defer conf.Close()
	_, err = conf.WriteString("recovery_min_apply_delay = 70ms\n")
	check(t, err)
	roundTrip(control.Delay{Length: 70 * time.Millisecond})
}

// pooler swaps the server under an open connection, as a pooler can between two transactions.
func (p pair) pooler(t *testing.T) {
	c := open(t, p.PrimaryDSN, p.ReplicaDSN)
	_, err := c.Paused()
	check(t, err)
	c.replica.conn, c.primary.conn = c.primary.conn, c.replica.conn
	wantError(t, c.SetPaused(false), "reaches several servers")
}

func (p pair) hiddenCluster(t *testing.T) {
	p.onPrimary(t, "CREATE USER limited PASSWORD 's3cret'", "REVOKE EXECUTE ON FUNCTION pg_control_system() FROM PUBLIC")
	c := open(t, as("limited", "s3cret", p.PrimaryDSN), as("limited", "s3cret", p.ReplicaDSN))
	check(t, c.CanMeasure())
	wantError(t, c.CanPause(), "GRANT EXECUTE ON FUNCTION pg_control_system()")
}
