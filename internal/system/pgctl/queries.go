package pgctl

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/dbctl"
)

// followersSQL counts the standbys that stream from a server. Any user may see these columns.
// A logical subscriber is connected to a database, and the backup tools go by their default names.
const followersSQL = `SELECT count(*) FROM pg_stat_replication AS r JOIN pg_stat_activity AS a USING (pid)
	WHERE a.datid IS NULL AND r.application_name !~ '^(pg_basebackup|pg_receivewal|barman_)'`

func (dialect) Followers(s *dbctl.Session) (int, error) {
	var count string
	// A server that only speaks PostgreSQL's protocol may not have the view.
	if s.Row(followersSQL, &count) != nil {
		return 0, nil
	}
	return strconv.Atoi(count)
}

func (dialect) NewCounter(on *dbctl.Session, onlyReads bool) dbctl.Counter {
	return &statements{session: on, onlyReads: onlyReads}
}

// statements reads one server's pg_stat_statements.
type statements struct {
	session   *dbctl.Session
	onlyReads bool

	// view is empty until the extension has been found and checked.
	view, filter string
	// timeColumn has a statement's milliseconds, and seconds is their sum over the last Count.
	timeColumn string
	seconds    float64
	// counts says, for each statement in the last sample, whether it counts.
	counts map[string]bool
}

func (s *statements) IsReplica() bool {
	var standby string
	return s.session.Row("SELECT pg_is_in_recovery()", &standby) == nil && standby == yes
}

// Count keeps the statements apart, because the server can evict each.
func (s *statements) Count() (map[string]float64, error) {
	if s.view == "" {
		if err := s.locate(); err != nil {
			return nil, err
		}
	}
	rows, err := s.read(false)
	if err != nil {
		return nil, err
	}
	// The server reads all texts from a file, so ask for them only when a statement is new.
	for _, row := range rows {
		if _, known := s.counts[row.identity]; !known {
			rows, err = s.learnTexts()
			if err != nil {
				return nil, err
			}
			break
		}
	}
	calls := make(map[string]float64, len(rows))
	s.seconds = 0
	for _, row := range rows {
		if s.counts[row.identity] {
			calls[row.identity] += row.calls
			s.seconds += row.seconds
		}
	}
	return calls, nil
}

func (s *statements) QueryTime() float64 { return s.seconds }

// connectionsSQL works for any user. One who may not see a session's state still sees whether it holds a snapshot or has written.
const connectionsSQL = `SELECT count(*), count(*) FILTER (WHERE coalesce(state <> 'idle', backend_xmin IS NOT NULL OR backend_xid IS NOT NULL))
	FROM ` + applicationSessions + ` AND datname = current_database()`

func (s *statements) Connections() (open, active int, err error) {
	var all, busy string
	err = s.session.Row(connectionsSQL, &all, &busy)
	open, _ = strconv.Atoi(all) // both are 0 if the statement failed
	active, _ = strconv.Atoi(busy)
	return open, active, err
}

// locate finds the extension, and refuses every set-up in which it would count nothing.
func (s *statements) locate() error {
	var schema, version, track, queryIDs, nested, execTime string
	err := s.session.Row(`SELECT extnamespace::regnamespace, extversion,
		current_setting('pg_stat_statements.track', true), current_setting('compute_query_id', true),
		EXISTS (SELECT FROM pg_proc WHERE proname = 'pg_stat_statements' AND 'toplevel' = ANY (proargnames)),
		EXISTS (SELECT FROM pg_proc WHERE proname = 'pg_stat_statements' AND 'total_exec_time' = ANY (proargnames))
		FROM (SELECT) AS one LEFT JOIN pg_extension ON extname = 'pg_stat_statements'`,
		&schema, &version, &track, &queryIDs, &nested, &execTime)
	switch {
	case err != nil:
		return err
	case track == "":
		return errors.New("pg_stat_statements is not loaded; add it to shared_preload_libraries, restart the server, and run CREATE EXTENSION pg_stat_statements on the primary")
	case version == "":
		return errors.New("pg_stat_statements is not installed in this database; on the primary, run: CREATE EXTENSION pg_stat_statements")
	case track == "none":
		return errors.New("pg_stat_statements counts nothing; set pg_stat_statements.track = top")
	case queryIDs == "off":
		return errors.New("pg_stat_statements counts nothing; set compute_query_id = auto")
	}
	s.view = schema + ".pg_stat_statements"
	s.filter = "dbid = (SELECT oid FROM pg_database WHERE datname = current_database())"
	if nested == yes {
		s.filter += " AND toplevel"
	}
	s.timeColumn = "total_time" // its name before PostgreSQL 13
	if execTime == yes {
		s.timeColumn = "total_exec_time"
	}
	return nil
}

type statementRow struct {
	identity       string
	calls, seconds float64
	counts         bool
}

// notARead matches the start of a write, or of what a client sends around one. Comments may come first.
var notARead = regexp.MustCompile(`(?is)^(?:\s|--[^\n]*\n|/\*(?:[^*]|\*+[^*/])*\*+/)*` +
	`(?:insert|update|delete|merge|begin|start|commit|end|rollback|savepoint|release|set|reset|discard|deallocate)\b`)

func (s *statements) read(texts bool) ([]statementRow, error) {
	table, err := s.session.Query(fmt.Sprintf("SELECT userid, queryid, calls, strpos(query, '%s') > 0, left(query, 1000), %s FROM %s(%t) WHERE %s",
		control.QueryMark, s.timeColumn, s.view, texts, s.filter))
	if err != nil {
		return nil, fmt.Errorf("reading pg_stat_statements: %w", err)
	}
	parsed := make([]statementRow, len(table.Rows))
	for i, row := range table.Rows {
		if row[1] == "" {
			return nil, fmt.Errorf("user %s cannot see other users' statements; on the primary, run: GRANT pg_read_all_stats TO %[1]s", role(s.session))
		}
		calls, err := strconv.ParseFloat(row[2], 64)
		if err != nil {
			return nil, fmt.Errorf("reading pg_stat_statements: %w", err)
		}
		milliseconds, _ := strconv.ParseFloat(row[5], 64) // no verdict needs it
		leftOut := row[3] == yes || s.onlyReads && notARead.MatchString(row[4])
		parsed[i] = statementRow{identity: row[0] + "/" + row[1], calls: calls, seconds: milliseconds / 1000, counts: !leftOut}
	}
	return parsed, nil
}

func (s *statements) learnTexts() ([]statementRow, error) {
	rows, err := s.read(true)
	if err != nil {
		return nil, err
	}
	s.counts = make(map[string]bool, len(rows))
	for _, row := range rows {
		s.counts[row.identity] = row.counts
	}
	return rows, nil
}
