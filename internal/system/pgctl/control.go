package pgctl

import (
	"errors"
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/driver"
)

// Control is a control.Replica, a control.ReplicaServer, a driver.QueryCounter and a driver.RowReader. It is safe for concurrent use.
type Control struct {
	// primary and replica are nil if the profile leaves them out.
	primary, replica *session
	// otherReplicas get no fault. Each connects when it is first used.
	otherReplicas []*session
	queries       *queryCounter
	// These are nil too without a query for the value.
	primaryValue, replicaValue *valueReader
}

var (
	_ driver.QueryCounter = (*Control)(nil)
	_ driver.RowReader    = (*Control)(nil)
	_ driver.SQLReader    = Driver{}
	_ driver.FileChecker  = Driver{}
)

// Open connects to the servers that config names.
func Open(config driver.DatabaseConfig) (*Control, error) {
	primary, replica, err := parseDSNs(config)
	if err != nil {
		return nil, err
	}
	c := &Control{}
	if primary != nil {
		c.primary, err = connect(primary, false)
		if err != nil {
			return nil, problem.At("primary", "%v; check the DSN, and that the server is up", err)
		}
	}
	if replica != nil {
		c.replica, err = connect(replica, true)
		if err != nil {
			c.primary.close()
			return nil, problem.At("replica", "%v; check the DSN, and that the server is up", err)
		}
	}
	others, _ := parseOtherReplicas(config) // parseDSNs has reported any mistake
	for _, other := range others {
		c.otherReplicas = append(c.otherReplicas, &session{config: other})
	}
	c.queries = newQueryCounter(c.primary, c.replica, config)
	c.primaryValue, c.replicaValue = newValueReader(c.primary, config.Value), newValueReader(c.replica, config.Value)
	return c, nil
}

// Close disconnects. It does not undo a delay.
func (c *Control) Close() error {
	c.primary.close()
	c.replica.close()
	for _, other := range c.otherReplicas {
		other.close()
	}
	c.queries.close()
	c.primaryValue.close()
	c.replicaValue.close()
	return nil
}

var errNeedsBoth = errors.New("a primary and a replica are both needed; give database.primary and database.replica")

// CanMeasure checks the servers' roles, and the privileges that Lag needs.
func (c *Control) CanMeasure() error {
	if c.primary == nil || c.replica == nil {
		return errNeedsBoth
	}
	if err := c.canProbe(); err != nil {
		return err
	}
	var standby string
	if err := c.replica.row("SELECT pg_is_in_recovery()", &standby); err != nil {
		return err
	}
	if standby != yes {
		return errors.New("database.replica is not a standby; point it at a streaming replica")
	}
	return c.checkSameCluster()
}

// canChange is CanMeasure for a fault that cachedrill injects itself, on a server that it must be sure of.
func (c *Control) canChange() error {
	if err := c.CanMeasure(); err != nil {
		return err
	}
	for _, s := range []*session{c.primary, c.replica} {
		if s.identity().Cluster == "" {
			return fmt.Errorf("user %s cannot see which cluster a server belongs to; on the primary, run: "+
				"GRANT EXECUTE ON FUNCTION pg_control_system() TO %[1]s", s.role())
		}
	}
	return nil
}

func (c *Control) checkSameCluster() error {
	const remedy = "point database.replica at a replica of database.primary"
	primary, replica := c.primary.identity(), c.replica.identity()
	if primary.Cluster != replica.Cluster && primary.Cluster != "" && replica.Cluster != "" {
		return fmt.Errorf("database.replica belongs to another cluster: its system_identifier is %s, and the primary's is %s; %s",
			replica.Cluster, primary.Cluster, remedy)
	}
	// A cluster restored from another's backup keeps its identifier, as staging may keep production's.
	// A replica of that other copy that is ahead would read as having no lag. One that is behind is never seen to catch up, so it gets no fault.
	replayed, err := c.replica.position(replayedSQL)
	if err != nil {
		return err
	}
	flushed, err := c.primary.position(flushedSQL)
	if err != nil {
		return err
	}
	if replayed > flushed {
		return fmt.Errorf("database.replica has applied more WAL than database.primary has written, so it follows another copy of that cluster; %s", remedy)
	}
	return nil
}

// lagProbeSQL commits a transaction that leaves nothing behind. It must write some WAL
// first: a commit without any is flushed, and so replicated, only when the WAL
// writer next wakes, which reads as up to 200 ms of lag that is not there.
const lagProbeSQL = "SELECT set_config('synchronous_commit', 'local', true), lo_unlink(lo_create(0))"

const (
	flushedSQL  = "SELECT pg_current_wal_flush_lsn() - '0/0'"
	replayedSQL = "SELECT pg_last_wal_replay_lsn() - '0/0'"
)

func (c *Control) canProbe() error {
	var standby, readOnly, permitted string
	err := c.primary.row(`SELECT pg_is_in_recovery(), current_setting('transaction_read_only')::bool,
		has_function_privilege('lo_create(oid)', 'EXECUTE') AND has_function_privilege('lo_unlink(oid)', 'EXECUTE')`,
		&standby, &readOnly, &permitted)
	switch {
	case err != nil:
		return err
	case standby == yes:
		return errors.New("database.primary is a standby; point it at the primary")
	case readOnly == yes:
		return errors.New("measuring lag commits a transaction, and the primary's session is read-only; add default_transaction_read_only=off to its DSN")
	case permitted != yes:
		return fmt.Errorf("user %s cannot measure lag; on the primary, run: GRANT EXECUTE ON FUNCTION lo_create(oid), lo_unlink(oid) TO %[1]s", c.primary.role())
	default:
		return nil
	}
}

// Lag times one commit from the primary to the replica, and gives up at limit.
// The server's own lag figures go stale while the primary is idle.
func (c *Control) Lag(limit time.Duration) (time.Duration, error) {
	// Polling slows as the wait grows, and so keeps the reading within about 2%.
	return c.lag(limit, func(elapsed time.Duration) time.Duration {
		return min(max(time.Millisecond, elapsed/50), 100*time.Millisecond)
	})
}

func (c *Control) lag(limit time.Duration, pause func(elapsed time.Duration) time.Duration) (time.Duration, error) {
	if c.primary == nil || c.replica == nil {
		return 0, errNeedsBoth
	}
	start := time.Now()
	if _, err := c.primary.rows(lagProbeSQL); err != nil {
		return 0, err
	}
	committed, err := c.primary.position(flushedSQL)
	if err != nil {
		return 0, err
	}
	for {
		replayed, err := c.replica.position(replayedSQL)
		if err != nil {
			return 0, err
		}
		elapsed := time.Since(start)
		if replayed >= committed || elapsed >= limit {
			return min(elapsed, limit), nil
		}
		time.Sleep(pause(elapsed))
	}
}

func (s *session) position(statement string) (position uint64, err error) {
	var text string
	if err := s.row(statement, &text); err != nil {
		return 0, err
	}
	if _, err := fmt.Sscan(text, &position); err != nil {
		return 0, errors.New("the server reports no WAL position; check that database.replica is a standby")
	}
	return position, nil
}
