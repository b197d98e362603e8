package pgctl

import (
	"errors"
	"fmt"
	"time"
)

// probe commits a transaction that leaves nothing behind. It must write some WAL
// first: a commit without any is flushed, and so replicated, only when the WAL
// writer next wakes, which reads as up to 200 ms of lag that is not there.
const probe = "SELECT set_config('synchronous_commit', 'local', true), lo_unlink(lo_create(0))"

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
	if c.primary == nil || c.replica == nil {
		return 0, errNeedsBoth
	}
	start := time.Now()
	if _, err := c.primary.rows(probe); err != nil {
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
		// Polling slows as the wait grows, and so keeps the reading within about 2%.
		time.Sleep(min(max(time.Millisecond, elapsed/50), 100*time.Millisecond))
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
