package signals

import (
	"context"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/system/pgctl"
	"github.com/cachedrill/cachedrill/internal/system/valkeyctl"
)

func TestSQL(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	pair, err := servers.StartPostgres(t.Context())
	check(t, err)
	defer pair.Close()
	systems := Systems{Primary: pair.PrimaryDSN, Replica: pair.ReplicaDSN, SQL: pgctl.Driver{}}
	app, err := pgx.Connect(t.Context(), pair.PrimaryDSN)
	check(t, err)
	defer app.Close(context.Background())
	run := func(statement string) {
		_, err := app.Exec(t.Context(), statement)
		check(t, err)
	}
	run("CREATE SEQUENCE ids; CREATE TABLE jobs AS SELECT generate_series(1, 3) AS id")

	for on, want := range map[string]float64{"": 1, "replica": 1, "primary": 0} {
		if got := read(t, open(t, Config{SQL: "SELECT pg_is_in_recovery()::int;", As: "gauge", On: on}, systems)); got.Value != want {
			t.Errorf("on %q: got %v", on, got)
		}
	}
	for query, want := range map[string]string{
		"SELECT NULL":               "is NULL",
		"SELECT 'NaN'::float":       "is NaN",
		"SELECT 's3cret'":           "not a number",
		"SELECT 1, 2":               "2 columns",
		"SELECT id FROM jobs":       "several rows",
		"SELECT 1 WHERE false":      "no row",
		"SELECT nextval('ids')":     "read-only transaction",
		"DELETE FROM jobs":          "syntax error",
		"SELECT 1 FROM pg_sleep(9)": "statement timeout",
	} {
		wantRefusal(t, open(t, Config{SQL: query, As: "gauge", On: "primary"}, systems), want)
	}

	// The application runs the signal's very query, and a transaction.
	const query = "SELECT count(*) FROM jobs"
	control, err := pgctl.Open(driver.DatabaseConfig{Primary: pair.PrimaryDSN})
	check(t, err)
	defer control.Close()
	queries := NewCounter(SeriesFunc(control.Queries))
	before := read(t, queries)
	ratio := open(t, Config{SQL: query, Of: "SELECT 4.5 -- all", On: "primary"}, systems)
	for range 5 {
		if got := read(t, ratio); got.Value != 3 || got.Of != 4.5 {
			t.Errorf("got %+v", got)
		}
	}
	run("BEGIN; " + query + "; COMMIT")
	if counted := read(t, queries).Value - before.Value; counted != 3 {
		t.Errorf("db_qps counted %v statements, want the application's 3", counted)
	}

	run("SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE query LIKE '%cachedrill_' || 'signal%'")
	wantRefusal(t, ratio, "the query failed")
	read(t, ratio)
}

func TestInfoFromValkey(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	server, err := servers.StartValkey(t.Context())
	check(t, err)
	defer server.Close()
	control, err := valkeyctl.Open(driver.CacheConfig{URL: server.URL()})
	check(t, err)
	defer control.Close()
	app, err := valkey.NewClient(valkey.ClientOption{InitAddress: []string{server.Addr()}, DisableCache: true})
	check(t, err)
	defer app.Close()
	send := func(words ...string) {
		if err := app.Do(t.Context(), app.B().Arbitrary(words...).Build()).Error(); !valkey.IsValkeyNil(err) {
			check(t, err)
		}
	}
	systems := Systems{Info: control.Stats}
	ratio := open(t, Config{Info: "keyspace_hits", Misses: "keyspace_misses", Node: server.Addr()}, systems)
	send("SET", "a", "1")
	before := read(t, ratio)
	send("MGET", "a", "a", "a", "b")
	read(t, ratio)
	send("CONFIG", "RESETSTAT")
	send("GET", "a")
	if got := read(t, ratio); got.Value-before.Value != 4 || got.Of-before.Of != 5 {
		t.Errorf("got %+v after %+v, want 4 more of 5", got, before)
	}
	if got := read(t, open(t, Config{Info: "db0.keys", As: "gauge"}, systems)); got.Value != 1 {
		t.Errorf("got %+v", got)
	}
	wantRefusal(t, open(t, Config{Info: "keyspace_mises", As: "counter"}, systems), `"keyspace_misses"`)
	wantRefusal(t, open(t, Config{Info: "role", As: "gauge"}, systems), "not a number")
	wantRefusal(t, open(t, Config{Info: "evicted_keys", As: "counter", Node: "127.0.0.1:1"}, systems), "has no node")
	check(t, server.Close())
	wantRefusal(t, ratio, server.Addr())
}

func TestInfoByNode(t *testing.T) {
	type nodes = map[string]map[string]string
	var answer nodes
	var dead error
	systems := Systems{Info: func() (nodes, error) { return answer, dead }}
	for config, want := range map[[2]string]float64{
		{"counter", ""}: 110 + 30 + 7, {"counter", "busiest"}: 100 + 30, {"counter", "b:1"}: 107, {"gauge", ""}: 47, {"gauge", "busiest"}: 40,
	} {
		source := open(t, Config{Info: "n", As: config[0], Node: config[1]}, systems)
		answer, dead = nodes{"a:1": {"n": "10"}, "b:1": {"n": "100"}, "replica:1": {}}, nil
		read(t, source)
		answer = nodes{"a:1": {"n": "40"}, "b:1": {"n": "7"}}
		if got := read(t, source); got.Value != want {
			t.Errorf("%v: got %v, want %v", config, got.Value, want)
		}
		answer, dead = nodes{"b:1": {"n": "7"}}, errors.New("a:1 is down")
		if config[1] == "b:1" {
			read(t, source)
		} else {
			wantRefusal(t, source, "a:1 is down")
		}
	}
}
