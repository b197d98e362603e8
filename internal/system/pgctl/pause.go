package pgctl

import (
	"fmt"
)

// CanPause checks the privileges for SetPaused and Lag.
func (c *Control) CanPause() error {
	if err := c.canChange(); err != nil {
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
	err := c.replica.row("SELECT CASE WHEN pg_is_in_recovery() THEN pg_is_wal_replay_paused() ELSE false END", &paused)
	return paused == yes, err
}

// SetPaused pauses or resumes the replica, and reads that back. One that was promoted meanwhile has nothing to resume.
func (c *Control) SetPaused(paused bool) error {
	if c.replica == nil {
		return errNeedsBoth
	}
	change := "SELECT pg_wal_replay_resume() WHERE pg_is_in_recovery()"
	if paused {
		change = "SELECT pg_wal_replay_pause()"
	}
	if _, err := c.replica.rows(change); err != nil {
		return err
	}
	now, err := c.Paused()
	if err == nil && now != paused {
		return fmt.Errorf("the replica accepted the call, but pg_is_wal_replay_paused() is %t; find what else pauses or resumes it", now)
	}
	return err
}
