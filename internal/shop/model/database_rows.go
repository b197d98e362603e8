package model

import "github.com/cachedrill/cachedrill/internal/shop"

// Create implements shop.Store.
func (d *Database) Create(id string, price int64) (shop.Product, error) {
	return d.change(id, false, shop.Product{Price: price}), nil
}

// Delete implements shop.Store.
func (d *Database) Delete(id string) (shop.Product, error) {
	return d.change(id, true, shop.Product{Deleted: true}), nil
}

// change gives a row its next version, if the product exists or not as the change needs.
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
