package model

import "github.com/cachedrill/cachedrill/internal/shop"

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
