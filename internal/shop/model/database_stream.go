package model

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop"
)

// outboxQueryTime is short whatever a product's query takes: it is a look at the end of an index.
const outboxQueryTime = time.Millisecond

// outbox is the latest commits, oldest first.
type outbox struct {
	commits []commit
	// dropped counts those that came before.
	dropped int
	// mirror, if set, is told of each commit.
	mirror func(commit)
}

func (o *outbox) add(c commit) {
	if len(o.commits) == shop.StreamRetention {
		o.commits, o.dropped = o.commits[1:], o.dropped+1
	}
	o.commits = append(o.commits, c)
	if o.mirror != nil {
		o.mirror(c)
	}
}

// Changes implements shop.Stream.
func (d *Database) Changes(from shop.Role, after shop.Position, most int) ([]shop.Change, error) {
	d.clock.Sleep(outboxQueryTime)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.replay()
	first, end := max(int(after)-d.outbox.dropped, 0), len(d.outbox.commits)
	if from == shop.Replica {
		end -= len(d.unapplied)
	}
	end = min(end, first+most)
	changes := slices.Grow([]shop.Change(nil), max(end-first, 0))
	for i, now := first, d.clock.Now(); i < end; i++ {
		c := d.outbox.commits[i]
		changes = append(changes, shop.Change{Position: shop.Position(d.outbox.dropped + i + 1), ID: c.id, Product: c.product, Age: now - c.at})
	}
	return changes, nil
}
