package pgctl

import (
	"errors"
	"fmt"
)

// CanMeasure checks the servers' roles, and the privileges that Lag needs.
func (c *Control) CanMeasure() error {
	if c.primary == nil || c.replica == nil {
		return errNeedsBoth
	}
	if err := c.canProbe(); err != nil {
		return err
	}
	var standby string
	if err := c.replica.row("SELECT pg_is_in_recovery()", &standby); err != nil || standby == yes {
		return err
	}
	return errors.New("database.replica is not a standby; point it at a streaming replica")
}

// CanPause checks the privileges for SetPaused and Lag.
func (c *Control) CanPause() error {
	if err := c.CanMeasure(); err != nil {
		return err
	}
	var permitted string
	err := c.replica.row(`SELECT has_function_privilege('pg_wal_replay_pause()', 'EXECUTE')
		AND has_function_privilege('pg_wal_replay_resume()', 'EXECUTE')`, &permitted)
	if err != nil || permitted == yes {
		return err
	}
	return fmt.Errorf("user %s may not pause and resume it; on the primary, run: "+
		"GRANT EXECUTE ON FUNCTION pg_wal_replay_pause(), pg_wal_replay_resume() TO %[1]s", c.replica.role())
}

// Paused reports whether the replica has been asked to stop applying commits.
func (c *Control) Paused() (bool, error) {
	if c.replica == nil {
		return false, errNeedsBoth
	}
	var paused string
	err := c.replica.row("SELECT pg_is_wal_replay_paused()", &paused)
	return paused == yes, err
}

// SetPaused pauses or resumes the replica. One that was promoted meanwhile has nothing to resume.
func (c *Control) SetPaused(paused bool) error {
	if c.replica == nil {
		return errNeedsBoth
	}
	change := "SELECT pg_wal_replay_resume() WHERE pg_is_in_recovery()"
	if paused {
		change = "SELECT pg_wal_replay_pause()"
	}
	_, err := c.replica.rows(change)
	return err
}
