package pgctl

import (
	"context"
	"maps"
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
	"github.com/cachedrill/cachedrill/internal/system/dbctl"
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

func open(t *testing.T, primary, replica string) *dbctl.Client {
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
	t.Run("WAL positions", p.positions)
	t.Run("restore", p.restore)
	t.Run("pooler", p.pooler)
	t.Run("hidden cluster", p.hiddenCluster)
}

func (p pair) queries(t *testing.T) {
	p.onPrimary(t, "CREATE DATABASE other")
	elsewhere := strings.Replace(p.ReplicaDSN, "/postgres?", "/other?", 1)
	c := open(t, "", p.ReplicaDSN)
	before, err := c.Queries()
	check(t, err)
	run(t, elsewhere, "SELECT 1")
	if after, err := c.Queries(); err != nil || !maps.Equal(before, after) {
		t.Errorf("another database's query was counted: %v, then %v, %v", before, after, err)
	}
	_, err = open(t, "", elsewhere).Queries()
	wantError(t, err, "CREATE EXTENSION pg_stat_statements")
	_, err = open(t, "", p.ReplicaDSN+"&pg_stat_statements.track=none").Queries()
	wantError(t, err, "counts nothing")
}

// positions has the server refuse a function: first for want of a grant, and then to everyone, as Aurora is reported to.
func (p pair) positions(t *testing.T) {
	p.onPrimary(t, "CREATE USER measurer PASSWORD 's3cret'", "REVOKE EXECUTE ON FUNCTION pg_last_wal_replay_lsn() FROM PUBLIC")
	primary, replica := as("measurer", "s3cret", p.PrimaryDSN), as("measurer", "s3cret", p.ReplicaDSN)
	refusal := open(t, primary, replica).CanMeasure()
	wantError(t, refusal, "run: GRANT EXECUTE ON FUNCTION pg_last_wal_replay_lsn()")
	_, grant, _ := strings.Cut(refusal.Error(), "run: ")
	p.onPrimary(t, grant)
	check(t, open(t, primary, replica).CanMeasure())

	p.onPrimary(t, "GRANT EXECUTE ON FUNCTION pg_last_wal_replay_lsn() TO PUBLIC", "ALTER USER measurer SET search_path = public, pg_catalog",
		"CREATE FUNCTION public.pg_current_wal_flush_lsn() RETURNS pg_lsn LANGUAGE plpgsql AS $$BEGIN RAISE feature_not_supported; END$$")
	wantError(t, open(t, primary, replica).CanMeasure(), "database.primary refuses pg_current_wal_flush_lsn()")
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
	file, err := dial(t, p.ReplicaDSN).Query(t.Context(), "SELECT current_setting('config_file')")
	check(t, err)
	conf, err := os.OpenFile(file.Rows[0][0], os.O_APPEND|os.O_WRONLY, 0)
	check(t, err)
	defer conf.Close()
	_, err = conf.WriteString("recovery_min_apply_delay = 70ms\n")
	check(t, err)
	roundTrip(control.Delay{Length: 70 * time.Millisecond})

	p.onPrimary(t, "CREATE USER blind PASSWORD 's3cret'")
	_, err = open(t, "", as("blind", "s3cret", p.ReplicaDSN)).Delay()
	wantError(t, err, "GRANT pg_read_all_settings")
}

func dial(t *testing.T, dsn string) *conn {
	t.Helper()
	server, err := dialect{}.Parse(dsn)
	check(t, err)
	c, err := server.Dialer(true)(t.Context())
	check(t, err)
	t.Cleanup(c.Close)
	return c.(*conn)
}

// pooler swaps the server under an open connection, as a pooler can between two transactions.
func (p pair) pooler(t *testing.T) {
	replica, primary := dial(t, p.ReplicaDSN), dial(t, p.PrimaryDSN)
	_, err := replica.Query(t.Context(), "SELECT 1")
	check(t, err)
	replica.PgConn, primary.PgConn = primary.PgConn, replica.PgConn
	_, err = replica.Query(t.Context(), "SELECT 1")
	wantError(t, err, "reaches several servers")
}

func (p pair) hiddenCluster(t *testing.T) {
	p.onPrimary(t, "CREATE USER limited PASSWORD 's3cret'", "REVOKE EXECUTE ON FUNCTION pg_control_system() FROM PUBLIC")
	c := open(t, as("limited", "s3cret", p.PrimaryDSN), as("limited", "s3cret", p.ReplicaDSN))
	check(t, c.CanMeasure())
	wantError(t, c.CanPause(), "GRANT EXECUTE ON FUNCTION pg_control_system()")
}
