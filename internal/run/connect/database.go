package connect

import (
	"errors"

	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/driver/drivers"
	"github.com/cachedrill/cachedrill/internal/system/signals"
)

// OpenDatabase connects to the database, if the profile names one.
func (c *Connector) OpenDatabase() error {
	if c.Env.System.Replica != nil {
		return nil
	}
	config, err := c.profile.DatabaseConfig()
	if config == nil || err != nil {
		return err
	}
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

// reachDatabase opens the database for a run.
func (c *Connector) reachDatabase() error { return c.OpenDatabase() }

// replicaParts lists the replicas that a fault changes.
func replicaParts(database driver.DatabaseConfig) []Part {
	host, port, err := drivers.Database(database).Server(database.Replica)
	if err != nil {
		return nil
	}
	return []Part{{"the replica", "replica\n" + serverIdentity(host, port)}}
}
