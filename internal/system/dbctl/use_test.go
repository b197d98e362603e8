package dbctl_test

import (
	"net/url"
	"testing"

	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/results"
)

// readings holds one of the application's two connections in a query, by a lock that the other has.
func (c *cluster) readings(t *testing.T) {
	lock, wait, unlock, nap := "SELECT GET_LOCK('held', 60)", "SELECT GET_LOCK('held', 60)", "SELECT RELEASE_LOCK('held')", "SELECT SLEEP(0.02)"
	watchers := []string{c.config().Primary}
	if c.engine == control.PostgreSQL {
		lock, wait, unlock, nap = "SELECT pg_advisory_lock(1)", "SELECT pg_advisory_xact_lock(1)", "SELECT pg_advisory_unlock(1)", "SELECT pg_sleep(0.02)"
		ask(t, c.primary, "CREATE USER ungranted PASSWORD '"+password+"'")
		u, _ := url.Parse(c.primary)
		u.User = url.UserPassword("ungranted", password)
		watchers = append(watchers, u.String())
	}
	if c.engine == control.MySQL {
		c.commit(t, "GRANT SELECT ON performance_schema.* TO 'drill'@'%'")
	}
	var users []driver.UseReader
	for _, dsn := range watchers {
		users = append(users, open(t, driver.DatabaseConfig{Primary: dsn}).(driver.UseReader))
	}
	read := func(user driver.UseReader) results.DatabaseReading {
		readings := user.Use()
		if len(readings) != 1 || readings[0].Name != "primary" {
			t.Fatalf("got %+v", readings)
		}
		return readings[0]
	}
	await := func(what string, open, active int) {
		for _, user := range users {
			eventually(t, what, func() bool {
				r := read(user)
				return r.Open == open && r.Active == active
			})
		}
	}
	await("cachedrill's own connections are left out", 0, 0)
	before := read(users[0])
	if again := read(users[0]); again.Queries != before.Queries {
		t.Errorf("a reading counts as a query: %+v after %+v", again, before)
	}

	holder, waiter := client(t, c.primary), client(t, c.primary)
	defer holder.Close()
	defer waiter.Close()
	_, err := holder.Exec(lock)
	check(t, err)
	waited := make(chan error, 1)
	go func() {
		_, err := waiter.Exec(wait)
		waited <- err
	}()
	await("one of two connections is busy", 2, 1)
	for _, statement := range []string{nap, unlock} {
		_, err = holder.Exec(statement)
		check(t, err)
	}
	check(t, <-waited)
	await("both are idle", 2, 0)

	after := read(users[0])
	if timed := c.engine != control.MariaDB; after.Queries-before.Queries != 4 || timed != (after.QueryTime-before.QueryTime >= 0.02) {
		t.Errorf("got %+v after %+v, want 4 queries more, and their time unless performance_schema is off", after, before)
	}
}
