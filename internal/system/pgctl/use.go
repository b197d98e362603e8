package pgctl

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/cachedrill/cachedrill/internal/system/control"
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

// Activity implements control.ReplicaServer.
func (c *Control) Activity() ([]control.Activity, error) {
	if c.primary == nil || c.replica == nil {
		return nil, errNeedsBoth
	}
	var all []control.Activity
	var asked []control.ServerID
	for _, s := range append([]*session{c.primary, c.replica}, c.otherReplicas...) {
		activity, err := s.activity()
		switch {
		case err != nil && len(all) < 2:
			return nil, err
		case err != nil: // the fault's own replica may settle the matter
			return all[:2], nil
		case len(all) < 2 || !slices.ContainsFunc(asked, s.identity().SameProcess):
			all, asked = append(all, activity), append(asked, s.identity())
		}
	}
	return all, nil
}

func (s *session) activity() (control.Activity, error) {
	var connected, scans, here, elsewhere, standbys string
	err := s.row(activitySQL, &connected, &scans, &here, &elsewhere, &standbys)
	number := func(text string) int64 {
		n, _ := strconv.ParseInt(text, 10, 64) // it is 0 if the statement failed
		return n
	}
	return control.Activity{
		Connected: connected == yes, Scans: number(scans), Sessions: number(here), SessionsElsewhere: number(elsewhere), Standbys: number(standbys),
	}, err
}

// Replay implements control.ReplicaServer.
func (c *Control) Replay() (control.Replay, error) {
	delay, _, err := c.readDelay()
	if err != nil {
		return control.Replay{}, err
	}
	var standby, paused string
	err = c.replica.row("SELECT pg_is_in_recovery(), CASE WHEN pg_is_in_recovery() THEN pg_is_wal_replay_paused() ELSE false END", &standby, &paused)
	return control.Replay{Promoted: standby != yes, Paused: paused == yes, Delay: delay}, err
}

// AppliesWithin implements control.ReplicaServer.
func (c *Control) AppliesWithin(limit time.Duration) (bool, error) {
	lag, err := c.lag(limit, func(time.Duration) time.Duration { return min(limit/3, 250*time.Millisecond) })
	return err == nil && lag < limit, err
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
