package connect

import (
	"errors"

	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/driver/drivers"
	"github.com/cachedrill/cachedrill/internal/system/signals"
)

// OpenDatabase is for an undo. It connects to each server only when that is needed, so that one which is down does not keep a fault on the others.
func (c *Connector) OpenDatabase() error { return c.openDatabase(true) }

// reachDatabase is for a run. It connects to every server that the profile names.
func (c *Connector) reachDatabase() error { return c.openDatabase(false) }

func (c *Connector) openDatabase(lazy bool) error {
	if c.Env.System.Replica != nil {
		return nil
	}
	config, err := c.profile.DatabaseConfig()
	if config == nil || err != nil {
		return err
	}
	config.Lazy = lazy
	database, err := drivers.Database(*config).Open(*config)
	if err != nil {
		return err
	}
	c.Env.OnClose(database.Close)
	c.Env.System.Replica = database
	queries := func() (map[string]float64, error) { return nil, errors.New("this database cannot count its queries") }
	if counter, counts := database.(driver.QueryCounter); counts {
		queries = counter.Queries
	}
	c.Env.Signals[signals.DatabaseQueries.Name] = signals.NewCounter(queries)
	c.findLayers()
	return nil
}

// replicaParts lists the replicas that a fault may change.
func replicaParts(database driver.DatabaseConfig) (parts []Part) {
	for _, replica := range database.Replicas() {
		host, port, err := drivers.Database(database).Server(replica)
		if err == nil {
			parts = append(parts, Part{"the replica", "replica\n" + serverIdentity(host, port)})
		}
	}
	return parts
}
