package mysqlctl

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/dbctl"
)

// The server's numbers for the errors that have a remedy of their own.
const (
	codeDatabaseDenied  = 1044
	codeLoginDenied     = 1045
	codeUnknownDatabase = 1049
	codeSyntax          = 1064
	codeTableDenied     = 1142
	codeColumnDenied    = 1143
	codeNeedsPrivilege  = 1227
	codeReadOnly        = 1290
	codeNoPassword      = 1698
)

// refusedWith reports whether the server answered with one of these errors.
func refusedWith(err error, codes ...uint16) bool {
	refusal, answered := errors.AsType[*mysql.MySQLError](err)
	return answered && slices.Contains(codes, refusal.Number)
}

// conn is a dbctl.Conn.
type conn struct {
	// pool has only this connection. The library's own reconnections would not be checked for who answers.
	pool *sql.DB
	sql  *sql.Conn
	id   control.ServerID
	// number is the connection's in the process list.
	number string
	// database is the default one, or empty.
	database string
	own      *footprint
	broken   bool
}

func (a *address) Dialer(bool) func(context.Context) (dbctl.Conn, error) {
	turn := -1
	return func(ctx context.Context) (dbctl.Conn, error) {
		turn++
		c, err := a.connect(ctx, turn)
		if err != nil {
			return nil, a.explain(err)
		}
		return c, nil
	}
}

// dial takes the host's addresses in turn, after the first time. Left to itself, Go would take the first every time.
func (a *address) dial(ctx context.Context, turn int) (net.Conn, error) {
	var dialer net.Dialer
	if a.socket != "" {
		return dialer.DialContext(ctx, "unix", a.socket)
	}
	if turn == 0 {
		return dialer.DialContext(ctx, "tcp", net.JoinHostPort(a.host, a.port))
	}
	hosts, err := net.DefaultResolver.LookupHost(ctx, a.host)
	if err != nil {
		return nil, err
	}
	slices.Sort(hosts)
	return dialFrom(ctx, hosts, turn, a.port)
}

// dialFrom goes on to the next host after a failure: a name may have an IPv6 address at which nothing listens.
func dialFrom(ctx context.Context, hosts []string, first int, port string) (socket net.Conn, err error) {
	var dialer net.Dialer
	for i := range hosts {
		socket, err = dialer.DialContext(ctx, "tcp", net.JoinHostPort(hosts[(first+i)%len(hosts)], port))
		if err == nil {
			break
		}
	}
	return socket, err
}

func (a *address) connect(ctx context.Context, turn int) (*conn, error) {
	config := a.config.Clone()
	config.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) { return a.dial(ctx, turn) }
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	c := &conn{pool: sql.OpenDB(connector), database: config.DBName}
	c.sql, err = c.pool.Conn(ctx)
	if err == nil {
		err = c.identify(ctx)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// explain words a failure to connect, without the password.
func (a *address) explain(err error) error {
	text := dbctl.SafeText(err, a.config.Passwd)
	var remedy string
	switch {
	case refusedWith(err, codeLoginDenied, codeNoPassword):
		remedy = dbctl.CheckPassword
		if a.config.TLS == nil {
			remedy += ", and a user who requires TLS needs another ssl-mode"
		}
	case refusedWith(err, codeDatabaseDenied):
		remedy = fmt.Sprintf("check the database's name, or on the primary run: GRANT SELECT ON %s.* TO %s", quoted(a.config.DBName), deniedAccount(err))
	case refusedWith(err, codeUnknownDatabase):
		remedy = "check the name after the host"
	case errors.Is(err, mysql.ErrNoTLS):
		remedy = "turn TLS on at the server, or use ssl-mode=PREFERRED"
	case errors.Is(err, mysql.ErrCleartextPassword):
		text, remedy = "the server asks for the password in clear text", "use ssl-mode=VERIFY_IDENTITY or VERIFY_CA"
	case strings.Contains(text, "x509:"):
		remedy = "name the server's authority with ssl-ca=FILE, and use a host name that its certificate has"
	default:
		return errors.New(text)
	}
	return dbctl.LoginError{Text: text + "; " + remedy}
}

// identify uses SHOW, as most of this package does, since that does not count as a SELECT.
func (c *conn) identify(ctx context.Context) error {
	table, err := c.Query(ctx, "SHOW VARIABLES WHERE Variable_name IN ('version', 'server_uuid', 'server_id', 'hostname', 'port', 'pseudo_thread_id', 'timestamp')")
	if err != nil {
		return err
	}
	variables := byName(table)
	table, err = c.Query(ctx, "SHOW GLOBAL STATUS LIKE 'Uptime'")
	if err != nil {
		return err
	}
	now, _, _ := strings.Cut(variables["timestamp"], ".")
	c.id = control.ServerID{
		Engine: control.MySQL, Name: "server_uuid " + variables["server_uuid"], Address: net.JoinHostPort(variables["hostname"], variables["port"]),
		Seen: time.Unix(number(now), 0).UTC(), Started: time.Unix(number(now)-number(byName(table)["Uptime"]), 0).UTC(),
	}
	if strings.Contains(variables["version"], "MariaDB") {
		// It has no UUID, and a server_id is unique only among the servers that replicate from each other.
		c.id.Engine, c.id.Name = control.MariaDB, "server_id "+variables["server_id"]+" on "+c.id.Address
	}
	c.number, c.own = variables["pseudo_thread_id"], footprintOn(c.id)
	c.own.connections.Store(c.number, true)
	return nil
}

// byName reads the result of SHOW VARIABLES or SHOW STATUS.
func byName(table dbctl.Table) map[string]string {
	values := map[string]string{}
	for _, record := range table.Records() {
		values[record["Variable_name"]] = record["Value"]
	}
	return values
}

// number is 0 for a value that the server does not have.
func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

func quoted(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func (c *conn) Identity() control.ServerID { return c.id }
func (c *conn) Broken() bool               { return c.broken }

func (c *conn) Close() {
	c.broken = true
	if c.sql != nil {
		_ = c.sql.Close() // the socket is closed whatever these return
	}
	_ = c.pool.Close()
}

// checked closes the connection after any error but the server's own answer.
func (c *conn) checked(err error) error {
	// A server that is shutting down, or has killed the connection, says so first.
	const shuttingDown, killed, idleTooLong = 1053, 1927, 4031
	_, answered := errors.AsType[*mysql.MySQLError](err)
	if err != nil && (!answered || refusedWith(err, shuttingDown, killed, idleTooLong)) {
		c.Close()
	}
	return err
}

func (c *conn) Query(ctx context.Context, statement string) (table dbctl.Table, err error) {
	if strings.HasPrefix(statement, "SELECT") {
		c.own.selects.Add(1)
	}
	result, err := c.sql.QueryContext(ctx, statement)
	if err != nil {
		return table, c.checked(err)
	}
	var rows driver.Rows
	table.Columns, rows, err = readRows(result, math.MaxInt)
	for _, fields := range rows {
		row := make([]string, len(fields))
		for i, field := range fields {
			row[i] = string(field)
		}
		table.Rows = append(table.Rows, row)
	}
	return table, c.checked(err)
}

// readRows keeps at most limit rows, and closes the result.
func readRows(result *sql.Rows, limit int) (columns []string, rows driver.Rows, err error) {
	defer func() { _ = result.Close() }() // Err has said what went wrong
	columns, err = result.Columns()
	for err == nil && len(rows) < limit && result.Next() {
		row, into := make([][]byte, len(columns)), make([]any, len(columns))
		for i := range row {
			into[i] = &row[i]
		}
		err = result.Scan(into...)
		rows = append(rows, row)
	}
	return columns, rows, cmp.Or(err, result.Err())
}
