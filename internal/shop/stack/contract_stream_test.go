package stack

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

func (b backends) changes(t *testing.T, from shop.Role, after shop.Position, most int) []shop.Change {
	t.Helper()
	changes, err := b.Store.Changes(from, after, most)
	must(t, err)
	return changes
}

func (b backends) streamHead(t *testing.T) shop.Position {
	return shop.Position(len(b.changes(t, shop.Primary, 0, shop.StreamRetention)))
}

// streamUnderWriters reads while they commit, since that is when a late position would be passed over.
func (b backends) streamUnderWriters(t *testing.T) {
	const writers, each = 8, 6
	head := b.streamHead(t)
	var written sync.Map
	var all sync.WaitGroup
	defer all.Wait()
	for writer := range writers {
		all.Go(func() {
			id := fmt.Sprint("k", 50+writer%3)
			for price := range int64(each) {
				row, err := b.Store.SetPrice(id, price)
				if err != nil {
					t.Error(err)
				}
				written.Store(shop.Change{ID: id, Product: row}, true)
			}
		})
	}
	var seen [2][]shop.Change
	eventually(t, "both servers show every change", func() bool {
		for role := range seen {
			seen[role] = append(seen[role], b.changes(t, shop.Role(role), head+shop.Position(len(seen[role])), 5)...)
		}
		return len(seen[0]) >= writers*each && len(seen[1]) >= writers*each
	})
	all.Wait()
	for role, changes := range seen {
		versions := map[string]int64{}
		for i, c := range changes {
			_, committed := written.Load(shop.Change{ID: c.ID, Product: c.Product})
			if !committed || c.Position != head+shop.Position(i+1) || c.Version <= versions[c.ID] {
				t.Fatalf("change %d on the %s is %+v, after version %d", i+1, shop.Role(role), c, versions[c.ID])
			}
			versions[c.ID] = c.Version
		}
	}
}

func (b backends) streamUnderLag(t *testing.T) {
	head := b.streamHead(t)
	original := holdReplica(t, b.system.Replica)
	start := time.Now()
	created, err := b.Store.Create("streamed", 5)
	must(t, err)
	_, err = b.Store.Create("streamed", 6) // changes nothing
	must(t, err)
	deleted, err := b.Store.Delete("streamed")
	must(t, err)
	got := b.changes(t, shop.Primary, head, 10)
	if len(got) != 2 || got[0].Product != created || got[1].Product != deleted || got[0].Age <= got[1].Age || got[0].Age > time.Since(start) {
		t.Errorf("a create and a delete gave %+v", got)
	}
	if early := b.changes(t, shop.Replica, head, 10); len(early) > 0 {
		t.Errorf("the replica announces %+v before it has it", early)
	}
	must(t, b.system.Replica.SetDelay(original))
	eventually(t, "the replica announces both", func() bool { return len(b.changes(t, shop.Replica, head, 10)) == 2 })
	if row := b.row(t, shop.Replica, "streamed"); row != deleted {
		t.Errorf("having announced the delete, the replica holds %+v", row)
	}
}

func TestAReplicaThatWasCutOffIsPromotedWithTheOldValue(t *testing.T) {
	onBothStacks(t, func(t *testing.T, kind Kind) {
		o := contractOptions(t)
		o.Shop.Cache.Replicas, o.Shop.Cache.FailoverTime = 1, time.Second
		b, _ := cacheOn(t, kind, o)
		replicas := b.Cache.(control.ShopReplicas)
		replicates := func() bool {
			reached, err := replicas.Replicates(0, 100*time.Millisecond)
			return err == nil && reached
		}
		// k7 is on shard 0.
		must(t, b.Cache.Set("k7", copyOf(7), time.Hour))
		eventually(t, "the replica has the entry", func() bool {
			held, _ := b.Cache.GetFromReplica("k7", 0)
			return held == copyOf(7) && replicates()
		})
		must(t, replicas.CutReplicas(0, true))
		must(t, b.Cache.Delete("k7"))
		if replicates() || b.Cache.Failovers(0) != 0 {
			t.Fatalf("the shard still replicates, or counts %d failovers", b.Cache.Failovers(0))
		}
		b.holds(t, "k7", shop.Entry{})
		must(t, b.system.Processes.Kill(0))
		eventually(t, "the failover is noticed without a call", func() bool { return b.Cache.Failovers(0) > 0 })
		eventually(t, "the old value is back", func() bool {
			held, _ := b.Cache.Get("k7")
			return held == copyOf(7)
		})
		must(t, replicas.CutReplicas(0, false))
	})
}
