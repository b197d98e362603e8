package stack

import (
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/shop/stack/pgstore"
)

// The drill second-region covers the model.
func TestRealRegionalReplicaIsBehind(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	o, s := options(t, 10), &Stack{}
	o.Shop.Region.ReplicaLag, o.Shop.Database.Connections = 300*time.Millisecond, 1
	t.Cleanup(func() { must(t, s.Close()) })
	postgres, err := servers.StartPostgres(t.Context())
	must(t, err)
	s.onClose(postgres.Close)
	must(t, pgstore.Seed(t.Context(), postgres.PrimaryDSN, o.Catalog))
	must(t, s.startRegionDatabase(t.Context(), o, postgres))

	store, began := s.region.store, time.Now()
	written, err := store.SetPrice("k7", 3900)
	must(t, err)
	for changes := []shop.Change(nil); len(changes) == 0; time.Sleep(5 * time.Millisecond) {
		changes, err = store.Changes(shop.Replica, 0, 1)
		if err != nil || time.Since(began) > time.Minute {
			t.Fatalf("the change did not reach the region: %v", err)
		}
	}
	if took := time.Since(began); took < o.Shop.Region.ReplicaLag {
		t.Errorf("the change came after only %v", took)
	}
	if got, err := store.Read(shop.Replica, "k7"); err != nil || got != written {
		t.Errorf("after its change, the row is %+v, %v", got, err)
	}
}
