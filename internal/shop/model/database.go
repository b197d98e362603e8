package model

import (
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// lagPoll is how often Lag checks the replica.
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
	product := d.Peek(from, id)
	d.clock.Sleep(d.NextQueryTime())
	return product, nil
}

// ReadEntry implements shop.Store.
func (d *Database) ReadEntry(from shop.Role, id string, takes shop.QueryTime) (shop.Product, error) {
	product := d.Peek(from, id)
	d.clock.Sleep(d.Draw(takes))
	return product, nil
}

// Version implements shop.Store.
func (d *Database) Version(from shop.Role, id string) (int64, error) {
	product := d.Peek(from, id)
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

// Create implements shop.Store.
func (d *Database) Create(id string, price int64) (shop.Product, error) {
	return d.change(id, false, shop.Product{Price: price}), nil
}

// Delete implements shop.Store.
func (d *Database) Delete(id string) (shop.Product, error) {
	return d.change(id, true, shop.Product{Deleted: true}), nil
}

// change gives a row its next version. It does nothing unless the product's existence matches mustExist.
// The commit comes at the end of the query.
func (d *Database) change(id string, mustExist bool, next shop.Product) shop.Product {
	d.clock.Sleep(d.NextQueryTime())
	d.mu.Lock()
	defer d.mu.Unlock()
	old := d.row(shop.Primary, id)
	if old.Exists() != mustExist {
		return shop.Product{}
	}
	next.Version = old.Version + 1
	d.changed[shop.Primary][id] = next
	d.unapplied = append(d.unapplied, commit{d.clock.Now(), id, next})
	d.outbox.add(commit{d.clock.Now(), id, next})
	d.replay()
	return next
}

// logins is the primary's record of login attempts.
type logins struct {
	accounts   map[string]shop.Account
	generation int64
}

// RecordLogin implements shop.LoginStore.
func (d *Database) RecordLogin(id string, succeeded bool) (shop.Account, error) {
	d.clock.Sleep(d.NextQueryTime())
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.row(shop.Primary, id).Exists() {
		return shop.Account{}, nil
	}
	account := d.logins.accounts[id]
	account.Version++
	switch {
	case account.Failures >= shop.LockAfter:
	case succeeded:
		account.Failures = 0
	default:
		account.Failures++
	}
	if d.logins.accounts == nil {
		d.logins.accounts = map[string]shop.Account{}
	}
	d.logins.accounts[id] = account
	return account, nil
}

// LoginGeneration implements shop.LoginStore.
func (d *Database) LoginGeneration(step int64) (int64, error) {
	d.clock.Sleep(d.NextQueryTime())
	d.mu.Lock()
	defer d.mu.Unlock()
	d.logins.generation += step
	return d.logins.generation, nil
}

// outboxQueryTime is short whatever a product's query takes: it only reads the end of an index.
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
func (d *Database) Changes(from shop.Role, after shop.Position, limit int) ([]shop.Change, error) {
	d.clock.Sleep(outboxQueryTime)
	d.mu.Lock()
	defer d.mu.Unlock()
	d.replay()
	first, end := max(int(after)-d.outbox.dropped, 0), len(d.outbox.commits)
	if from == shop.Replica {
		end -= len(d.unapplied)
	}
	end = min(end, first+limit)
	changes := slices.Grow([]shop.Change(nil), max(end-first, 0))
	for i, now := first, d.clock.Now(); i < end; i++ {
		c := d.outbox.commits[i]
		changes = append(changes, shop.Change{Position: shop.Position(d.outbox.dropped + i + 1), ID: c.id, Product: c.product, Age: now - c.at})
	}
	return changes, nil
}

// Distant returns the database as a second region sees it: the same primary, and a replica
// of its own that is lag behind. Call it before any write, and only read from the result.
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

// ReadListing implements shop.ListingStore.
func (d *Database) ReadListing(from shop.Role, ids []string) ([]shop.Product, error) {
	rows := make([]shop.Product, len(ids))
	d.mu.Lock()
	d.replay()
	for i, id := range ids {
		rows[i] = d.row(from, id)
	}
	d.mu.Unlock()
	d.clock.Sleep(d.NextQueryTime())
	return rows, nil
}

// AddViews implements shop.ViewStore.
func (d *Database) AddViews(id string, views int64) (int64, error) {
	d.clock.Sleep(d.NextQueryTime())
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.views == nil {
		d.views = map[string]int64{}
	}
	if views != 0 {
		d.views[id] += views
	}
	return d.views[id], nil
}

// Peek returns a row as one server has it, in no time.
func (d *Database) Peek(from shop.Role, id string) shop.Product {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.replay()
	return d.row(from, id)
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
