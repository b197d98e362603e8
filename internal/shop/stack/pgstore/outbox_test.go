package pgstore

import (
	"fmt"
	"testing"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/workloads"
)

func TestTheOutboxFollowsCommitsAndStaysBounded(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx := t.Context()
	postgres, err := servers.StartPostgres(ctx)
	must(err)
	defer func() { must(postgres.Close()) }()
	catalog, err := workloads.Keys{Count: 9, Format: "k${n}"}.Open()
	must(err)
	must(Seed(ctx, postgres.PrimaryDSN, catalog))
	must(postgres.WaitForReplay(ctx))
	store, err := Open(ctx, postgres.PrimaryDSN, postgres.ReplicaDSN, shop.DatabaseConfig{Connections: 3})
	must(err)
	defer func() { must(store.Close()) }()
	primary := store.pools[shop.Primary]
	expect := func(after shop.Position, want string) {
		t.Helper()
		changes, err := store.Changes(shop.Primary, after, 100)
		must(err)
		got := ""
		for _, c := range changes {
			got += fmt.Sprintf("%d:%s ", c.Position, c.ID)
		}
		if got != want {
			t.Errorf("after %d come %q, want %q", after, got, want)
		}
	}
	const update = `UPDATE products SET version = version + 1 WHERE id = $1`
	_, err = primary.Exec(ctx, `UPDATE outbox_head SET retention = 4`)
	must(err)

	// k1 is written first and commits last, k2 is rolled back, and neither holds up k3.
	late, err := primary.Begin(ctx)
	must(err)
	defer func() { _ = late.Rollback(ctx) }()
	_, err = late.Exec(ctx, update, "k1")
	must(err)
	undone, err := primary.Begin(ctx)
	must(err)
	defer func() { _ = undone.Rollback(ctx) }()
	_, err = undone.Exec(ctx, update, "k2")
	must(err)
	_, err = store.SetPrice("k3", 1)
	must(err)
	expect(0, "1:k3 ")
	must(undone.Rollback(ctx))
	must(late.Commit(ctx))
	expect(1, "2:k1 ")

	for n := 4; n <= 9; n++ {
		_, err = primary.Exec(ctx, update, fmt.Sprint("k", n))
		must(err)
	}
	expect(0, "5:k6 6:k7 7:k8 8:k9 ")
}
