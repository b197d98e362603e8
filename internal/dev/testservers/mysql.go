package testservers

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/go-sql-driver/mysql"

	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// mysqlSettings trade durability, which a temporary folder does not need, for speed. Each engine skips the other's, which are marked loose.
var mysqlSettings = []string{
	"--innodb-buffer-pool-size=16M", "--innodb-flush-log-at-trx-commit=0", "--innodb-doublewrite=0", "--sync-binlog=0",
	"--loose-innodb-log-file-size=4M", "--loose-innodb-redo-log-capacity=32M", "--loose-debug-no-sync", "--loose-mysqlx=0",
}

// MySQL is a number of MySQL or MariaDB servers. Each starts by itself, as a copy of one empty data folder.
type MySQL struct {
	engine    control.Engine
	workspace *servers.Workspace
	program   string
	// password keeps the machine's other users from becoming root there.
	password string
	// restarts has the way to restart each server, by its DSN.
	restarts map[string]func(context.Context) error
}

// PrepareMySQL starts no server yet.
func PrepareMySQL(ctx context.Context, engine control.Engine) (*MySQL, error) {
	w, err := servers.NewWorkspace("mysql")
	if err != nil {
		return nil, err
	}
	m := &MySQL{engine: engine, workspace: w, password: rand.Text(), restarts: map[string]func(context.Context) error{}}
	if err := m.initialize(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("starting %s: %w", engine, err), w.Close())
	}
	return m, nil
}

func (m *MySQL) initialize(ctx context.Context) error {
	// MariaDB installs a mysqld too.
	for _, program := range slices.Concat(servers.Find("mariadbd"), servers.Find("mysqld")) {
		// mysqld looks for its plugins beside the path that it was started by, so that must not be a link.
		program, err := filepath.EvalSymlinks(program)
		if err != nil {
			continue
		}
		version, err := m.workspace.Run(ctx, program, "--no-defaults", "--version")
		if err == nil && strings.Contains(version, "MariaDB") == (m.engine == control.MariaDB) {
			m.program = program
			break
		}
	}
	if m.program == "" {
		return fmt.Errorf("it is not installed; run `. scripts/tools.sh && need_tools %s`", m.engine)
	}
	err := m.workspace.WriteSecret("init.sql", "SET sql_log_bin = 0;\n"+
		"CREATE USER IF NOT EXISTS admin@'"+servers.Loopback+"' IDENTIFIED BY '"+m.password+"';\n"+
		"GRANT ALL ON *.* TO admin@'"+servers.Loopback+"' WITH GRANT OPTION;\n"+
		"DROP USER IF EXISTS root@localhost, root@'"+servers.Loopback+"', root@'::1';")
	if err != nil {
		return err
	}
	empty := m.workspace.Dir + "/empty"
	if m.engine == control.MySQL {
		if _, err := m.workspace.Run(ctx, m.program, m.arguments(empty, "--initialize-insecure")...); err != nil {
			return err
		}
		return os.Remove(empty + "/auto.cnf") // it holds the server's UUID
	}
	_, err = m.workspace.Run(ctx, "mariadb-install-db",
		append([]string{"--no-defaults", "--datadir=" + empty, "--skip-test-db", "--skip-name-resolve"}, mysqlSettings...)...)
	return err
}

func (m *MySQL) arguments(folder string, more ...string) []string {
	arguments := slices.Concat([]string{"--no-defaults", "--datadir=" + folder}, mysqlSettings, more)
	if os.Geteuid() == 0 {
		arguments = append(arguments, "--user=root")
	}
	return arguments
}

// Start adds a server with a binary log, and returns a URL that logs in with every privilege.
func (m *MySQL) Start(ctx context.Context, serverID int, settings ...string) (dsn string, err error) {
	folder := fmt.Sprintf("%s/%d", m.workspace.Dir, len(m.restarts))
	if err := os.CopyFS(folder, os.DirFS(m.workspace.Dir+"/empty")); err != nil {
		return "", err
	}
	err = m.workspace.OnFreePorts(1, func(ports []int) error {
		arguments := m.arguments(folder, fmt.Sprint("--server-id=", serverID), fmt.Sprint("--port=", ports[0]), "--bind-address="+servers.Loopback,
			"--skip-name-resolve", "--socket=socket", "--log-bin=bin", "--relay-log=relay", "--init-file="+m.workspace.Dir+"/init.sql")
		var server *servers.Process
		start := func(ctx context.Context) (err error) {
			server, err = m.workspace.Start("mysql", m.program, append(arguments, settings...)...)
			if err != nil {
				return err
			}
			return server.AwaitLog(ctx, "ready for connections")
		}
		dsn = fmt.Sprintf("mysql://admin:%s@%s/", m.password, servers.Address(ports[0]))
		m.restarts[dsn] = func(ctx context.Context) error { return errors.Join(server.End(syscall.SIGTERM), start(ctx)) }
		return start(ctx)
	})
	return dsn, err
}

// Restart shuts down the server with this DSN, and starts it again on the same port.
func (m *MySQL) Restart(ctx context.Context, dsn string) error { return m.restarts[dsn](ctx) }

// Follow makes one server a replica of another, on a channel that may be the one without a name.
func (m *MySQL) Follow(ctx context.Context, replica, primary, channel string) error {
	_, port, _ := net.SplitHostPort(hostIn(primary))
	change := fmt.Sprintf("CHANGE MASTER '%s' TO MASTER_HOST = '%s', MASTER_PORT = %s, MASTER_USER = 'admin', MASTER_PASSWORD = '%s'",
		channel, servers.Loopback, port, m.password)
	if m.engine == control.MySQL {
		change = fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %s, SOURCE_USER = 'admin', SOURCE_PASSWORD = '%s', "+
			"SOURCE_SSL = 1 FOR CHANNEL '%s'", servers.Loopback, port, m.password, channel)
	}
	config := mysql.NewConfig()
	config.User, config.Passwd, config.Addr, config.MultiStatements = "admin", m.password, hostIn(replica), true
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return err
	}
	db := sql.OpenDB(connector)
	start := control.ServerID{Engine: m.engine, Channel: channel}.ThreadsSQL("START", control.Threads{Receiver: true, Applier: true})
	_, err = db.ExecContext(ctx, change+"; "+start)
	return errors.Join(err, db.Close())
}

func hostIn(dsn string) string { return strings.Trim(dsn[strings.LastIndex(dsn, "@"):], "@/") }

// Close ends the servers and removes their folder. It is safe to repeat.
func (m *MySQL) Close() error { return m.workspace.Close() }
