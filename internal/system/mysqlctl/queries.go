package mysqlctl

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/dbctl"
)

// footprint is what this process has done on one server. The server's counters take in
// every client, and an idle session does not show whose it is, so cachedrill keeps its own account.
type footprint struct {
	// selects is raised just before each SELECT is sent.
	selects atomic.Int64
	// connections has their numbers as keys.
	connections sync.Map
}

// footprints is by the server's name. Signals and network probes connect by themselves, maybe at another address, so it is the process's.
var footprints sync.Map

func footprintOn(id control.ServerID) *footprint {
	own, _ := footprints.LoadOrStore(id.Name, &footprint{})
	return own.(*footprint)
}

// systemSchemas are where a monitor's session is, if it is in any.
var systemSchemas = []string{"", "mysql", "sys", "information_schema", "performance_schema"}

// isApplication reads a row of the process list.
func (own *footprint) isApplication(session map[string]string) bool {
	_, ours := own.connections.Load(session["Id"])
	return !ours && session["User"] != "system user" && session["User"] != "event_scheduler" && !feedsReplica(session) &&
		!slices.Contains(systemSchemas, session["db"])
}

func feedsReplica(session map[string]string) bool {
	return strings.HasPrefix(session["Command"], "Binlog Dump")
}

func processList(query querier) ([]map[string]string, error) {
	switch sees, err := holds(query, "PROCESS"); {
	case err != nil:
		return nil, err
	case !sees:
		return nil, fmt.Errorf("user %s cannot see other users' sessions; on the primary, run: GRANT PROCESS ON *.* TO %[1]s", account(query))
	}
	table, err := query("SHOW PROCESSLIST")
	return table.Records(), err
}

func (dialect) Followers(s *dbctl.Session) (int, error) {
	sessions, err := processList(s.Query)
	return followers(sessions), err
}

func followers(sessions []map[string]string) (n int) {
	for _, session := range sessions {
		if feedsReplica(session) {
			n++
		}
	}
	return n
}

func (dialect) Activity(s *dbctl.Session) (control.Activity, error) {
	sessions, err := processList(s.Query)
	if err != nil {
		return control.Activity{}, err
	}
	status, err := globalStatus(s, "Com_select", "Connections")
	own := footprintOn(s.Identity())
	return control.Activity{
		Connected: slices.ContainsFunc(sessions, own.isApplication), Standbys: int64(followers(sessions)),
		Scans: number(status["Com_select"]) - own.selects.Load(), Sessions: number(status["Connections"]),
	}, err
}

func globalStatus(s *dbctl.Session, names ...string) (map[string]string, error) {
	table, err := s.Query("SHOW GLOBAL STATUS WHERE Variable_name IN ('" + strings.Join(names, "', '") + "')")
	return byName(table), err
}

// writeCounters are counted only on a primary without a listed replica. On a replica they would count what it applies.
var writeCounters = []string{
	"Com_insert", "Com_insert_select", "Com_update", "Com_update_multi", "Com_delete", "Com_delete_multi", "Com_replace", "Com_replace_select",
}

// counter reads the Com_ counters, which rise as each statement starts and need no setting or privilege.
// Questions would also count each SET and SHOW, and performance_schema is off in MariaDB.
type counter struct {
	session *dbctl.Session
	writes  bool

	// server is the one whose Com_select was last seen at selects, when the footprint had ownSelects.
	server              string
	selects, ownSelects int64
	// inFlight are own statements that Com_select did not show yet. They get one more sample, since a cut network may have lost them.
	inFlight int64
	// total is the application's, and never falls, which would pass for a reset.
	total int64
	// timed says whether the server times statements for this user to see, and is nil until that is known.
	timed *bool
}

func (dialect) NewCounter(on *dbctl.Session, onlyReads bool) dbctl.Counter {
	return &counter{session: on, writes: on.IsPrimary() && !onlyReads}
}

func (c *counter) Count() (map[string]float64, error) {
	status, err := globalStatus(c.session, append([]string{"Com_select"}, writeCounters...)...)
	if err != nil {
		return nil, err
	}
	if status["Com_select"] == "" {
		return nil, errors.New("the server has no Com_select; point the DSN at MySQL or MariaDB itself, or add a signal called db_qps")
	}
	id := c.session.Identity()
	c.advance(id.Name, number(status["Com_select"]), footprintOn(id).selects.Load())
	counts := map[string]float64{"Com_select": float64(c.total)}
	if c.writes {
		for _, name := range writeCounters {
			counts[name] = float64(number(status[name]))
		}
	}
	return counts, nil
}

func (c *counter) advance(server string, selects, ownSelects int64) {
	switch {
	case server != c.server: // what a server did before it was first read is not the run's
		c.selects, c.ownSelects, c.inFlight = selects, ownSelects, 0
	case selects < c.selects: // it has restarted
		c.selects, c.inFlight = 0, 0
	}
	sent := ownSelects - c.ownSelects
	theirs := selects - c.selects - sent - c.inFlight
	c.total += max(theirs, 0)
	c.server, c.selects, c.ownSelects, c.inFlight = server, selects, ownSelects, min(max(-theirs, 0), sent)
}

// IsReplica goes by the threads of replication, which takes no privilege beyond that of Followers.
func (c *counter) IsReplica() bool {
	sessions, _ := processList(c.session.Query) // Followers reports the error
	return !c.session.IsPrimary() && slices.ContainsFunc(sessions, func(session map[string]string) bool {
		return session["User"] == "system user" && session["Command"] != "Daemon"
	})
}
