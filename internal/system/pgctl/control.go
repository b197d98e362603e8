package pgctl

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cachedrill/cachedrill/internal/system/dbctl"
)

// replica is a dbctl.Replica.
type replica struct{ dbctl.Link }

func (dialect) NewReplica(link dbctl.Link) dbctl.Replica {
	link.Commit = replica{link}.commit
	return replica{link}
}

// CanMeasure checks the servers' roles, and the privileges that Lag needs.
func (r replica) CanMeasure() error {
	if r.Replica == nil {
		return dbctl.ErrNeedsBoth
	}
	if err := r.canProbe(); err != nil {
		return err
	}
	var standby string
	if err := r.Replica.Row("SELECT pg_is_in_recovery()", &standby); err != nil {
		return err
	}
	if standby != yes {
		return fmt.Errorf("database.%s is not a standby; point it at a streaming replica", r.Replica.Key)
	}
	return r.checkSameCluster()
}

// canChange is CanMeasure for a fault that cachedrill injects itself, on a server that it must be sure of.
func (r replica) canChange() error {
	if err := r.CanMeasure(); err != nil {
		return err
	}
	for _, s := range []*dbctl.Session{r.Primary, r.Replica} {
		if s.Identity().Cluster == "" {
			return fmt.Errorf("user %s cannot see which cluster a server belongs to; on the primary, run: "+
				"GRANT EXECUTE ON FUNCTION pg_control_system() TO %[1]s", role(s))
		}
	}
	return nil
}

func (r replica) checkSameCluster() error {
	const remedy = "point it at a replica of database.primary"
	primary, replica := r.Primary.Identity(), r.Replica.Identity()
	if primary.Cluster != replica.Cluster && primary.Cluster != "" && replica.Cluster != "" {
		return fmt.Errorf("database.%s belongs to another cluster: its system_identifier is %s, and the primary's is %s; %s",
			r.Replica.Key, replica.Cluster, primary.Cluster, remedy)
	}
	// A cluster restored from another's backup keeps its identifier, as staging may keep production's.
	// A replica of that other copy that is ahead would read as having no lag. One that is behind is never seen to catch up, so it gets no fault.
	replayed, err := position(r.Replica, replayedFunction)
	if err != nil {
		return err
	}
	flushed, err := position(r.Primary, flushedFunction)
	if err != nil {
		return err
	}
	if replayed > flushed {
		return fmt.Errorf("database.%s has applied more WAL than database.primary has written, so it follows another copy of that cluster; %s", r.Replica.Key, remedy)
	}
	return nil
}

// lagProbeSQL commits a transaction that leaves nothing behind. It must write some WAL
// first: a commit without any is flushed, and so replicated, only when the WAL
// writer next wakes, which reads as up to 200 ms of lag that is not there.
const lagProbeSQL = "SELECT set_config('synchronous_commit', 'local', true), lo_unlink(lo_create(0))"

const (
	flushedFunction  = "pg_current_wal_flush_lsn()"
	replayedFunction = "pg_last_wal_replay_lsn()"
)

func (r replica) canProbe() error {
	var standby, readOnly, permitted string
	err := r.Primary.Row(`SELECT pg_is_in_recovery(), current_setting('transaction_read_only')::bool,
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
		return fmt.Errorf("user %s cannot measure lag; on the primary, run: GRANT EXECUTE ON FUNCTION lo_create(oid), lo_unlink(oid) TO %[1]s", role(r.Primary))
	default:
		return nil
	}
}

func (r replica) commit() (applied func() (bool, error), err error) {
	if err := r.Primary.Exec(lagProbeSQL); err != nil {
		return nil, err
	}
	committed, err := position(r.Primary, flushedFunction)
	return func() (bool, error) {
		replayed, err := position(r.Replica, replayedFunction)
		return replayed >= committed, err
	}, err
}

// position reads a place in the WAL.
func position(on *dbctl.Session, function string) (uint64, error) {
	const insufficientPrivilege = "42501"
	var text string
	err := on.Row("SELECT "+function+" - '0/0'", &text)
	refusal, isRefusal := errors.AsType[*pgconn.PgError](err)
	switch {
	case isRefusal && refusal.Code == insufficientPrivilege:
		return 0, fmt.Errorf("user %s cannot measure lag; on the primary, run: GRANT EXECUTE ON FUNCTION %s TO %[1]s", role(on), function)
	case isRefusal:
		return 0, fmt.Errorf("database.%s refuses %s, so lag cannot be measured: %s; "+
			"give the step run, undo and a check of your own", on.Key, function, refusal.Message)
	case err != nil:
		return 0, err
	}
	place, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("database.%s reports no WAL position; check that the replica is a streaming standby", on.Key)
	}
	return place, nil
}
