package pgctl

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/cachedrill/cachedrill/internal/system/control"
)

// statements reads pg_stat_statements on a connection of its own, so that a fault never delays a sample.
type statements struct {
	session *session

	mu sync.Mutex
	// view is empty until the extension has been found and checked.
	view, filter string
	// own says, for each statement in the last sample, whether it is cachedrill's.
	own map[string]bool
}

// Queries returns how often each statement has run in this database, on the replica
// or else the primary, less cachedrill's own. The counts are kept apart because
// the server can evict or reset each, which a sum would hide.
func (c *Control) Queries() (map[string]float64, error) {
	s := &c.statements
	if s.session == nil {
		return nil, errors.New("no database to count queries on; give database.replica or database.primary")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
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
		if _, known := s.own[row.identity]; !known {
			rows, err = s.learnTexts()
			if err != nil {
				return nil, err
			}
			break
		}
	}
	calls := make(map[string]float64, len(rows))
	for _, row := range rows {
		if !s.own[row.identity] {
			calls[row.identity] += row.calls
		}
	}
	return calls, nil
}

// locate finds the extension, and refuses every set-up in which it would count nothing.
func (s *statements) locate() error {
	var schema, version, track, queryIDs, nested string
	err := s.session.row(`SELECT extnamespace::regnamespace, extversion,
		current_setting('pg_stat_statements.track', true), current_setting('compute_query_id', true),
		EXISTS (SELECT FROM pg_proc WHERE proname = 'pg_stat_statements' AND 'toplevel' = ANY (proargnames))
		FROM (SELECT) AS one LEFT JOIN pg_extension ON extname = 'pg_stat_statements'`,
		&schema, &version, &track, &queryIDs, &nested)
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
	return nil
}

type statementRow struct {
	identity string
	calls    float64
	own      bool
}

func (s *statements) read(texts bool) ([]statementRow, error) {
	rows, err := s.session.rows(fmt.Sprintf("SELECT userid, queryid, calls, strpos(query, '%s') > 0 FROM %s(%t) WHERE %s",
		control.QueryMark, s.view, texts, s.filter))
	if err != nil {
		return nil, fmt.Errorf("reading pg_stat_statements: %w", err)
	}
	parsed := make([]statementRow, len(rows))
	for i, row := range rows {
		if row[1] == "" {
			return nil, fmt.Errorf("user %s cannot see other users' statements; on the primary, run: GRANT pg_read_all_stats TO %[1]s", s.session.role())
		}
		calls, err := strconv.ParseFloat(row[2], 64)
		if err != nil {
			return nil, fmt.Errorf("reading pg_stat_statements: %w", err)
		}
		parsed[i] = statementRow{identity: strings.Join(row[:2], "/"), calls: calls, own: row[3] == yes}
	}
	return parsed, nil
}

func (s *statements) learnTexts() ([]statementRow, error) {
	rows, err := s.read(true)
	if err != nil {
		return nil, err
	}
	s.own = make(map[string]bool, len(rows))
	for _, row := range rows {
		s.own[row.identity] = row.own
	}
	return rows, nil
}
