package model

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// Distant returns the database as a second region sees it: the same primary, and a replica
// of its own that is so far behind. It must come before any write, and is only for reading.
func (d *Database) Distant(config shop.DatabaseConfig, lag time.Duration) *Database {
	far := NewDatabase(d.clock, config, d.catalog)
	far.delay = control.Delay{Length: lag, Override: true}
	d.outbox.mirror = func(c commit) {
		far.mu.Lock()
		defer far.mu.Unlock()
		far.changed[shop.Primary][c.id] = c.product
		far.unapplied = append(far.unapplied, c)
		far.outbox.add(c)
		far.replay()
	}
	return far
}
