package pgctl

import (
	"errors"
	"fmt"
)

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
	// A stranger that is ahead would read as having no lag. One that is behind is never seen to catch up, so it gets no fault.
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
