package stack

import (
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
)

func (b backends) leases(t *testing.T) {
	key := shop.CacheKey("leased")
	lease := func(when string, life, spare time.Duration, want shop.Entry, granted bool) shop.Token {
		t.Helper()
		found, token, err := b.Cache.Lease(key, life, spare)
		if err != nil || found != want || (token != 0) != granted {
			t.Fatalf("%s: got %+v, token %d, %v", when, found, token, err)
		}
		return token
	}
	redeem := func(when string, token shop.Token, version int64, want bool) {
		t.Helper()
		e := copyOf(version)
		e.Lease = token
		if stored, err := b.Cache.Redeem(key, e, time.Hour); err != nil || stored != want {
			t.Fatalf("%s: stored %v, %v", when, stored, err)
		}
	}
	var none shop.Entry
	redeem("no token", 0, 1, false)
	expired := lease("a miss", time.Millisecond, 0, none, true)
	time.Sleep(20 * time.Millisecond)
	voided := lease("after the life", time.Hour, 0, none, true)
	must(t, b.Cache.Release(key, expired))
	lease("while held", time.Hour, 0, none, false)
	redeem("expired", expired, 1, false)
	must(t, b.Cache.Delete(key))
	redeem("voided", voided, 1, false)
	must(t, b.Cache.Release(key, lease("after a delete", time.Hour, 0, none, true)))
	must(t, b.Cache.Set(key, tombstone(2), time.Hour))
	held := lease("on a tombstone, after a release", time.Hour, 0, none, true)
	redeem("voided, while another holds", voided, 2, false)
	redeem("older than the tombstone", held, 1, false)
	redeem("held", held, 2, true)
	redeem("spent", held, 3, false)
	lease("cached", time.Hour, time.Minute, copyOf(2), false)
	lease("due for a refresh", time.Hour, 2*time.Hour, none, true)
	b.holds(t, key, copyOf(2))
}

func (b backends) timeLeft(t *testing.T) {
	if found, left, err := b.Cache.GetWithTTL("timed"); err != nil || found.Kind != shop.Empty || left != 0 {
		t.Errorf("a missing key gave %+v, %v, %v", found, left, err)
	}
	for ttl, least := range map[time.Duration]time.Duration{time.Hour: 59 * time.Minute, clock.Forever: clock.Forever} {
		must(t, b.Cache.Set("timed", copyOf(3), ttl))
		if found, left, err := b.Cache.GetWithTTL("timed"); err != nil || found != copyOf(3) || left < least || left > ttl {
			t.Errorf("a TTL of %v gave %+v, %v, %v", ttl, found, left, err)
		}
	}
}
