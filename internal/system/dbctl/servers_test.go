package dbctl_test

import (
	"context"
	"database/sql"
	"flag"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/cachedrill/cachedrill/internal/dev/testservers"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/driver/drivers"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

var onMySQL = flag.Bool("mysql", false, "run the contract on MySQL, in place of PostgreSQL and MariaDB")

// cluster is a primary with two replicas. Its DSNs log in with every privilege, to a database that has the table wares.
type cluster struct {
	engine   control.Engine
	primary  string
	replicas []string
	// stranger is another primary. On MySQL and MariaDB it has the same server_id.
	stranger string
	restart  func(context.Context, string) error
	// follow is nil for PostgreSQL.
	follow func(ctx context.Context, replica, primary, channel string) error
}

const (
	password = "s3cret"
	// channel is the second replica's. The first has the one without a name.
	channel = "shop"
)

func startPostgres(t *testing.T) *cluster {
	start := func() *servers.Postgres {
		p, err := servers.StartPostgres(t.Context())
		check(t, err)
		t.Cleanup(func() { p.Close() })
		return p
	}
	p := start()
	second, err := p.AddStandby(t.Context(), "second")
	check(t, err)
	return &cluster{primary: p.PrimaryDSN, replicas: []string{p.ReplicaDSN, second}, stranger: start().PrimaryDSN, restart: p.Restart}
}

func startMySQL(t *testing.T, engine control.Engine) *cluster {
	m, err := testservers.PrepareMySQL(t.Context(), engine)
	check(t, err)
	t.Cleanup(func() { m.Close() })
	var settings []string
	if engine == control.MySQL {
		settings = []string{"--plugin-load=semisync_source.so;semisync_replica.so"}
	}
	start := func(id int) string {
		dsn, err := m.Start(t.Context(), id, settings...)
		check(t, err)
		return dsn
	}
	bare := func(dsn string) string { return strings.TrimSuffix(dsn, "shop") }
	c := &cluster{
		engine: engine, primary: start(1), replicas: []string{start(2), start(3)}, stranger: start(1),
		restart: func(ctx context.Context, dsn string) error { return m.Restart(ctx, bare(dsn)) },
		follow: func(ctx context.Context, replica, primary, channel string) error {
			return m.Follow(ctx, bare(replica), bare(primary), channel)
		},
	}
	check(t, c.follow(t.Context(), c.replicas[0], c.primary, ""))
	check(t, c.follow(t.Context(), c.replicas[1], c.primary, channel))
	ask(t, c.primary, "CREATE DATABASE shop")
	for _, replica := range c.replicas {
		eventually(t, "the database is replicated", func() bool { return ask(t, replica, "SHOW DATABASES LIKE 'shop'") != "" })
	}
	c.primary, c.replicas[0], c.replicas[1] = c.primary+"shop", c.replicas[0]+"shop", c.replicas[1]+"shop"
	return c
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), password) {
			t.Fatalf("got %v, want %q and no password", err, part)
		}
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			t.Fatalf("it never came about that %s", what)
		}
	}
}

// client is one connection that is not cachedrill's.
func client(t *testing.T, dsn string) *sql.DB {
	t.Helper()
	name := "pgx"
	if u, _ := url.Parse(dsn); u.Scheme == "mysql" {
		config := mysql.NewConfig()
		config.User, config.Net, config.Addr, config.DBName, config.MultiStatements = u.User.Username(), "tcp", u.Host, u.Path[1:], true
		config.Passwd, _ = u.User.Password()
		name, dsn = "mysql", config.FormatDSN()
	}
	db, err := sql.Open(name, dsn)
	check(t, err)
	db.SetMaxOpenConns(1)
	return db
}

// records runs the statements without cachedrill, and returns the rows of the last. Each has its first column under "" too.
func records(t *testing.T, dsn string, statements ...string) (found []map[string]string) {
	t.Helper()
	db := client(t, dsn)
	defer db.Close()
	for _, statement := range statements {
		rows, err := db.Query(statement)
		check(t, err)
		columns, _ := rows.Columns()
		for found = nil; rows.Next(); {
			values := make([]any, len(columns))
			for i := range values {
				values[i] = new(sql.NullString)
			}
			check(t, rows.Scan(values...))
			record := map[string]string{"": values[0].(*sql.NullString).String}
			for i, column := range columns {
				record[strings.NewReplacer("Master", "Source", "Slave", "Replica").Replace(column)] = values[i].(*sql.NullString).String
			}
			found = append(found, record)
		}
		check(t, rows.Err())
	}
	return found
}

// ask is the first value of records, or "".
func ask(t *testing.T, dsn string, statements ...string) string {
	t.Helper()
	for _, record := range records(t, dsn, statements...) {
		return record[""]
	}
	return ""
}

// commit runs the statements on the primary, and waits until the replicas have applied them.
func (c *cluster) commit(t *testing.T, statements ...string) {
	t.Helper()
	ask(t, c.primary, statements...)
	if c.engine == control.PostgreSQL {
		end := ask(t, c.primary, "SELECT pg_current_wal_flush_lsn()")
		for _, replica := range c.replicas {
			eventually(t, "a replica catches up", func() bool { return ask(t, replica, "SELECT pg_last_wal_replay_lsn() >= '"+end+"'") == "true" })
		}
		return
	}
	status := "SHOW MASTER STATUS"
	if c.engine == control.MySQL {
		status = "SHOW BINARY LOG STATUS"
	}
	end := records(t, c.primary, status)[0]
	for place := range c.replicas {
		eventually(t, "a replica catches up", func() bool {
			now := c.status(t, place, c.on(place).Channel)
			return now["Relay_Source_Log_File"] == end["File"] && now["Exec_Source_Log_Pos"] == end["Position"]
		})
	}
}

// on words the statements for a replica's channel.
func (c *cluster) on(place int) control.ServerID {
	return control.ServerID{Engine: c.engine, Channel: []string{"", channel}[place]}
}

func (c *cluster) status(t *testing.T, place int, channel string) map[string]string {
	t.Helper()
	statement := "SHOW SLAVE '" + channel + "' STATUS"
	if c.engine == control.MySQL {
		statement = "SHOW REPLICA STATUS FOR CHANNEL '" + channel + "'"
	}
	return records(t, c.replicas[place], statement)[0]
}

// The states of a replica.
const (
	running = "running, delay 0"
	delayed = "running, delay 1"
	paused  = "paused, delay 0"
)

// state says, without cachedrill, whether a replica applies commits, and after how many seconds.
func (c *cluster) state(t *testing.T, place int) string {
	t.Helper()
	if c.engine == control.PostgreSQL {
		return ask(t, c.replicas[place], `SELECT CASE WHEN pg_is_wal_replay_paused() THEN 'paused' ELSE 'running' END || ', delay ' || setting::int / 1000
			FROM pg_settings WHERE name = 'recovery_min_apply_delay'`)
	}
	status := c.status(t, place, c.on(place).Channel)
	switch {
	case status["Replica_IO_Running"] == "No":
		return "cut off, delay " + status["SQL_Delay"]
	case status["Replica_SQL_Running"] == "No":
		return "paused, delay " + status["SQL_Delay"]
	default:
		return "running, delay " + status["SQL_Delay"]
	}
}

func (c *cluster) wantStates(t *testing.T, want ...string) {
	t.Helper()
	for place := range want {
		if got := c.state(t, place); got != want[place] {
			t.Errorf("replica %d is %s, want %s", place, got, want[place])
		}
	}
}

func (c *cluster) addUser(t *testing.T, name string) {
	t.Helper()
	if c.engine == control.PostgreSQL {
		c.commit(t, "CREATE USER "+name+" PASSWORD '"+password+"'")
	} else {
		c.commit(t, "CREATE USER "+name+" IDENTIFIED BY '"+password+"'")
	}
}

func as(user, dsn string) string {
	u, _ := url.Parse(dsn)
	u.User = url.UserPassword(user, password)
	return u.String()
}

// config names every server, as the user who has only the grants that cachedrill has asked for.
func (c *cluster) config() driver.DatabaseConfig {
	return driver.DatabaseConfig{Primary: as("drill", c.primary), Replica: as("drill", c.replicas[0]), OtherReplicas: []string{as("drill", c.replicas[1])}}
}

func with(config driver.DatabaseConfig, change func(*driver.DatabaseConfig)) driver.DatabaseConfig {
	change(&config)
	return config
}

func open(t *testing.T, config driver.DatabaseConfig) driver.DatabaseClient {
	t.Helper()
	opened, err := drivers.Database(config).Open(config)
	check(t, err)
	t.Cleanup(func() { opened.Close() })
	return opened
}
