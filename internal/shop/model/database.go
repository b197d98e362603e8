package model

import (
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// lagPoll is how often Lag looks at the replica.
const lagPoll = time.Millisecond

const versionQueryTime = time.Millisecond

// Database is a primary and its replica. It is a shop.Store, a control.Replica and a control.ShopDatabase.
type Database struct {
	shop.Pace
	clock   clock.Clock
	catalog shop.Catalog

	mu sync.Mutex
	// changed holds, by shop.Role, only the rows that differ from shop.Original.
	changed [2]map[string]shop.Product
	// unapplied is the log that the replica has yet to apply, oldest first.
	unapplied []commit
	delay     control.Delay
	paused    bool
	logins    logins
	views     map[string]int64
	outbox    outbox
}

type commit struct {
	at      time.Duration
	id      string
	product shop.Product
}

// NewDatabase returns a database that holds the catalog, with no replica lag.
func NewDatabase(c clock.Clock, config shop.DatabaseConfig, catalog shop.Catalog) *Database {
	d := &Database{clock: c, catalog: catalog, changed: [2]map[string]shop.Product{{}, {}}}
	d.Follow(config.QueryTime)
	return d
}

// Read implements shop.Store.
func (d *Database) Read(from shop.Role, id string) (shop.Product, error) {
	d.mu.Lock()
	d.replay()
	product := d.row(from, id)
	d.mu.Unlock()
	d.clock.Sleep(d.NextQueryTime())
	return product, nil
}

// Version implements shop.Store.
func (d *Database) Version(from shop.Role, id string) (int64, error) {
	d.mu.Lock()
	d.replay()
	product := d.row(from, id)
	d.mu.Unlock()
	d.clock.Sleep(versionQueryTime)
	return product.Version, nil
}

// SetPrice implements shop.Store.
func (d *Database) SetPrice(id string, price int64) (shop.Product, error) {
	return d.change(id, true, shop.Product{Price: price}), nil
}

func (d *Database) row(from shop.Role, id string) shop.Product {
	if product, found := d.changed[from][id]; found {
		return product
	}
	if rank, found := d.catalog.Rank(id); found {
		return shop.Original(rank)
	}
	return shop.Product{}
}

// replay brings the replica up to now. As in PostgreSQL, the delay in force applies
// to all that is unapplied, and raising it takes nothing back.
func (d *Database) replay() {
	due := d.clock.Now() - d.delay.Length
	for !d.paused && len(d.unapplied) > 0 && d.unapplied[0].at <= due {
		d.changed[shop.Replica][d.unapplied[0].id] = d.unapplied[0].product
		d.unapplied = d.unapplied[1:]
	}
}

// CanDelay implements control.Replica.
func (*Database) CanDelay() error { return nil }

// Delay implements control.Replica.
func (d *Database) Delay() (control.Delay, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.delay, nil
}

// SetDelay implements control.Replica.
func (d *Database) SetDelay(delay control.Delay) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.replay()
	if !delay.Override {
		delay = control.Delay{}
	}
	d.delay = delay
	return nil
}

// Lag implements control.Replica.
func (d *Database) Lag(limit time.Duration) (time.Duration, error) {
	committed := d.clock.Now()
	for {
		d.clock.Sleep(lagPoll)
		d.mu.Lock()
		waited := d.clock.Now() - committed
		applied := !d.paused && waited >= d.delay.Length
		d.mu.Unlock()
		if applied || waited >= limit {
			return min(waited, limit), nil
		}
	}
}

// CanMeasure implements control.Replica.
func (*Database) CanMeasure() error { return nil }

// CanPause implements control.Replica.
func (*Database) CanPause() error { return nil }

// Paused implements control.Replica.
func (d *Database) Paused() (bool, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.paused, nil
}

// SetPaused implements control.Replica.
func (d *Database) SetPaused(paused bool) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.replay()
	d.paused = paused
	return nil
}

// TimeQuery implements control.ShopDatabase.
func (d *Database) TimeQuery() (time.Duration, error) {
	start := d.clock.Now()
	d.clock.Sleep(d.QueryTime())
	return d.clock.Now() - start, nil
}
