package testapp

import (
	"context"

	"github.com/valkey-io/valkey-go"
)

// read is cache-aside over the replica.
func (a *App) read(ctx context.Context, id string) (ad string, cached bool, err error) {
	ad, err = a.cache.Do(ctx, a.cache.B().Get().Key("ad:"+id).Build()).ToString()
	if err == nil {
		return ad, true, nil
	}
	ad, err = a.fromReplica(ctx, id)
	if err != nil {
		return "", false, err
	}
	// NX keeps a slow refill from replacing what a write put there meanwhile.
	err = a.cache.Do(ctx, a.cache.B().Set().Key("ad:"+id).Value(ad).Nx().Px(CacheTTL).Build()).Error()
	if valkey.IsValkeyNil(err) {
		err = nil
	}
	return ad, false, err
}

// write caches the new ad itself, so that no refill is needed until the replica has had CacheTTL to catch up.
func (a *App) write(ctx context.Context, id string, cents int64) error {
	ad, err := a.storePrice(ctx, id, cents)
	if err != nil {
		return err
	}
	if a.faults.Load().RefillRace {
		return a.cache.Do(ctx, a.cache.B().Del().Key("ad:"+id).Build()).Error()
	}
	return a.cache.Do(ctx, a.cache.B().Set().Key("ad:"+id).Value(ad).Px(CacheTTL).Build()).Error()
}
