package pgctl

import (
	"context"
	"errors"
	"strconv"

	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/dbctl"
)

var _ control.ClientLister = timedConn{}

var errHidden = errors.New("the user cannot see where other users connect from")

// applicationSessions leaves out cachedrill's own sessions, and those of monitors as far as this user may see their statements.
const applicationSessions = `pg_stat_activity WHERE datname IS NOT NULL AND usename IS NOT NULL AND pid <> pg_backend_pid()
	AND application_name NOT IN ('cachedrill', 'Patroni', 'Patroni heartbeat', 'Patroni restapi')
	AND coalesce(backend_type, 'client backend') = 'client backend'
	AND coalesce(query, '') !~ 'cachedrill[:]control|pg_stat|pg_is_in_recovery|pg_last_'`

// Before PostgreSQL 14 nothing counts sessions, and commits stand in for them.
const activitySQL = `SELECT EXISTS (SELECT FROM ` + applicationSessions + `),
	(SELECT coalesce(sum(seq_scan + coalesce(idx_scan, 0)), 0) FROM pg_stat_user_tables),
	coalesce(sum(sessions) FILTER (WHERE here), 0), coalesce(sum(sessions) FILTER (WHERE NOT here), 0),
	(SELECT count(*) FROM pg_stat_replication)
	FROM (SELECT datname = current_database() AS here, coalesce((to_jsonb(d) ->> 'sessions')::int8, xact_commit) AS sessions
		FROM pg_stat_database AS d WHERE datname IS NOT NULL) AS cachedrill`

func (dialect) Activity(s *dbctl.Session) (control.Activity, error) {
	var connected, scans, here, elsewhere, standbys string
	err := s.Row(activitySQL, &connected, &scans, &here, &elsewhere, &standbys)
	number := func(text string) int64 {
		n, _ := strconv.ParseInt(text, 10, 64) // it is 0 if the statement failed
		return n
	}
	return control.Activity{
		Connected: connected == yes, Scans: number(scans), Sessions: number(here), SessionsElsewhere: number(elsewhere), Standbys: number(standbys),
	}, err
}

// Clients implements control.ClientLister. Without pg_read_all_stats, the addresses of other users' sessions are hidden.
func (c timedConn) Clients(ctx context.Context) (own string, others []string, err error) {
	rows, err := query(ctx, c.PgConn, marked("SELECT host(inet_client_addr()), NULL UNION ALL SELECT host(client_addr), state IS NULL FROM "+applicationSessions))
	for _, row := range rows {
		switch row[1] {
		case "":
			own = row[0]
		case yes:
			return "", nil, errHidden
		default:
			others = append(others, row[0])
		}
	}
	return own, others, err
}
