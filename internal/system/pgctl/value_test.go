package pgctl

import (
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/system/layers"
)

func (p pair) values(t *testing.T) {
	p.onPrimary(t, "CREATE TABLE wares (id text, n int, price int)", "INSERT INTO wares VALUES ('it''s', 7, 39), ('s3cret', 8, 1)", "CREATE SEQUENCE tickets")
	with := func(query string) (c *Control, primary, replica layers.Source) {
		c, err := Open(driver.DatabaseConfig{Primary: p.PrimaryDSN, Replica: p.ReplicaDSN, Value: query})
		check(t, err)
		t.Cleanup(func() { c.Close() })
		primary, replica = c.Rows()
		return c, primary, replica
	}
	want := func(reader layers.Source, id, value string) {
		t.Helper()
		if got, err := reader(id); err != nil || strings.Join(got.Texts, "") != value || got.Found != (value != "") {
			t.Errorf("%q: got %+v, %v; want %q", id, got, err, value)
		}
	}

	c, primary, replica := with("SELECT price, n FROM wares WHERE id = $1 -- the application's own\n;")
	before := total(t, c)
	want(primary, "it's", "39")
	want(replica, "it's", "39")
	want(replica, "x' OR 'a' = 'a", "")
	run(t, p.ReplicaDSN, "SELECT price, n FROM wares WHERE id = 'a'")
	if counted := total(t, c) - before; counted != 1 {
		t.Errorf("counted %v queries, want only the application's", counted)
	}
	_, primary, _ = with("SELECT price FROM wares WHERE n = $1")
	want(primary, "7", "39")

	for query, part := range map[string]string{
		"SELECT nextval('tickets') WHERE $1 <> ''":        "read-only",
		"DELETE FROM wares WHERE id = $1 RETURNING price": "syntax error",
		"SELECT id::int FROM wares WHERE id = $1":         "SQLSTATE 22P02",
	} {
		_, primary, _ = with(query)
		_, err := primary("s3cret")
		wantError(t, err, part)
	}
}
