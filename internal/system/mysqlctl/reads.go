package mysqlctl

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/dbctl"
	"github.com/cachedrill/cachedrill/internal/system/layers"
)

const (
	valueTimeout = 2 * time.Second
	maxValue     = 1 << 20
	// comment leaves out /*! and /*M!, whose contents the server runs. Two dashes begin one only before a blank or a control character.
	comment = `--(?:\n|$|[\x00-\x20\x7f][^\n]*)|#[^\n]*|/\*(?:M?|(?:[^!M]|M[^!]).*?)\*/`
)

var (
	anyComment   = regexp.MustCompile(`(?s)` + comment)
	beginsSelect = regexp.MustCompile(`(?i)^[\s(]*(?:select|with)\b`)
	// keyOrText matches $1, and each kind of text within which a $1 is not the key.
	keyOrText = regexp.MustCompile(`(?s)\$1\b|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|` + "`[^`]*`|" + comment)
)

// isSelect removes the comments first. One expression for both would also find the word within a comment.
func isSelect(query string) bool {
	return beginsSelect.MatchString(anyComment.ReplaceAllString(query, " "))
}

// Value sends the id apart from the query, once for each $1.
func (c *conn) Value(ctx context.Context, query, id string) (layers.Content, error) {
	var ids []any
	query = keyOrText.ReplaceAllStringFunc(query, func(match string) string {
		if match != "$1" {
			return match
		}
		ids = append(ids, id)
		return "?"
	})
	if len(ids) == 0 {
		return layers.Content{}, errors.New("the query has $1 only within quotes or a comment; write it bare, as in WHERE id = $1")
	}
	answers, err := c.readOnly(ctx, []string{query}, ids, valueTimeout)
	if err != nil || len(answers[0]) == 0 {
		return layers.Content{}, err
	}
	value := answers[0][0][0]
	return layers.Content{Found: true, Texts: []string{string(value[:min(len(value), maxValue)])}}, nil
}

// readOnly runs the user's queries in one read-only transaction. Each gives at most two rows.
func (c *conn) readOnly(ctx context.Context, queries []string, arguments []any, timeout time.Duration) (answers []driver.Rows, err error) {
	limit := fmt.Sprintf("max_execution_time = %d", timeout.Milliseconds())
	if c.id.Engine == control.MariaDB {
		limit = fmt.Sprintf("max_statement_time = %g", timeout.Seconds())
	}
	for _, statement := range []string{"SET SESSION sql_select_limit = 2, " + limit, "START TRANSACTION READ ONLY"} {
		if _, err := c.Query(ctx, statement); err != nil {
			return nil, err
		}
	}
	// An open transaction would keep its snapshot, and hold up changes to the tables that it has read.
	defer func() { _, _ = c.Query(ctx, "ROLLBACK") }() // it fails only with the connection
	for _, query := range queries {
		rows, err := c.selectRows(ctx, query, arguments)
		if err != nil {
			return nil, c.explainRead(ctx, c.checked(err))
		}
		answers = append(answers, rows)
	}
	return answers, nil
}

// selectRows prepares the query first, so that one which the server never starts is not taken off db_qps.
func (c *conn) selectRows(ctx context.Context, query string, arguments []any) (driver.Rows, error) {
	// A read-only transaction does not stop every statement: one that changes a table's definition ends it first.
	if !isSelect(query) {
		return nil, errors.New("only a SELECT can be run; start the query with SELECT or WITH")
	}
	prepared, err := c.sql.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer func() { _ = prepared.Close() }() // the next statement finds a broken connection
	c.own.selects.Add(1)
	result, err := prepared.QueryContext(ctx, arguments...)
	if err != nil {
		return nil, err
	}
	_, rows, err := readRows(result, 2)
	return rows, err
}

// deniedTable finds the table at the end of a refusal. MariaDB names its database too.
var deniedTable = regexp.MustCompile("^SELECT command denied .* table (?:'([^']+)'|(`.+`))$")

func (c *conn) explainRead(ctx context.Context, err error) error {
	refusal, answered := errors.AsType[*mysql.MySQLError](err)
	if !answered {
		return err
	}
	if state := string(refusal.SQLState[:]); strings.HasPrefix(state, "22") {
		// The message of a data exception may quote a row.
		return fmt.Errorf("the query met a value that does not fit its type (SQLSTATE %s); check its casts", state)
	}
	denied := deniedTable.FindStringSubmatch(refusal.Message)
	if denied == nil || !refusedWith(err, codeTableDenied, codeColumnDenied) {
		return err
	}
	query := func(statement string) (dbctl.Table, error) { return c.Query(ctx, statement) }
	table := denied[2]
	if table == "" {
		table = quoted(c.database) + "." + quoted(denied[1])
	}
	return fmt.Errorf("user %s may not read a table; on the primary, run: GRANT SELECT ON %s TO %[1]s", account(query), table)
}

type signalSession struct {
	dsn  string
	conn *conn
}

// NewSession implements driver.SQLReader.
func (Driver) NewSession(dsn string) driver.SQLSession { return &signalSession{dsn: dsn} }

func (s *signalSession) Select(queries []string, timeout time.Duration) ([]driver.Rows, error) {
	// The server's own timeout comes first, and keeps the connection.
	ctx, cancel := context.WithTimeout(context.Background(), timeout+time.Second)
	defer cancel()
	if s.conn == nil || s.conn.broken {
		a, err := parse(s.dsn)
		if err != nil {
			return nil, err
		}
		s.conn, err = a.connect(ctx, 0)
		if err != nil {
			return nil, a.explain(err)
		}
	}
	var trimmed []string
	for _, query := range queries {
		trimmed = append(trimmed, dbctl.Trimmed(query))
	}
	answers, err := s.conn.readOnly(ctx, trimmed, nil, timeout)
	if err != nil {
		return nil, fmt.Errorf("the query failed: %w", err)
	}
	return answers, nil
}

func (s *signalSession) Close() {
	if s.conn != nil {
		s.conn.Close()
	}
}
