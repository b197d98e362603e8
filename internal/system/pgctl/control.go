package pgctl

import (
	"cmp"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/driver"
)

// Control is a control.Replica, a control.ReplicaServer, a driver.QueryCounter and a driver.RowReader. It is safe for concurrent use.
type Control struct {
	// primary and replica are nil if the profile leaves them out.
	primary, replica *session
	statements       statements
	// These are nil too without a query for the value.
	primaryValue, replicaValue *valueReader
}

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
	if counted := cmp.Or(c.replica, c.primary); counted != nil {
		c.statements.session = counted.another()
	}
	c.primaryValue, c.replicaValue = newValueReader(c.primary, config.Value), newValueReader(c.replica, config.Value)
	return c, nil
}

// Close disconnects. It does not undo a delay.
func (c *Control) Close() error {
	c.primary.close()
	c.replica.close()
	c.statements.session.close()
	c.primaryValue.close()
	c.replicaValue.close()
	return nil
}
