package shop

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/cachedrill/cachedrill/internal/base/clock"
)

const (
	lastKnownLife = 5 * time.Second
	// A server keeps up to maxLastKnown copies, and all servers together allLastKnown.
	maxLastKnown = 1 << 16
	allLastKnown = 1 << 21
	// lastKnownWays is how many places a key can have.
	lastKnownWays = 4
)

// lastKnown holds a server's recent reads. Every cache hit writes to it, so it is a
// fixed table that usually touches one line of memory.
// It keeps a key's 64-bit hash in place of the key.
type lastKnown struct {
	clock clock.Clock
	// frozen is set while nothing may be remembered.
	frozen *atomic.Bool
	mu     sync.Mutex
	copies []lastCopy
}

type lastCopy struct {
	hash    uint64
	product Product
	expires time.Duration
}

func newLastKnown(s *Shop) *lastKnown {
	size := min(maxLastKnown, allLastKnown>>bits.Len(uint(s.config.Servers)))
	return &lastKnown{clock: s.clock, frozen: &s.preflight, copies: make([]lastCopy, size)}
}

// place returns where the key is or, if it is nowhere, the copy that it should replace.
func (l *lastKnown) place(key string) (place *lastCopy, hash uint64) {
	hash = xxhash.Sum64String(key)
	ways := l.copies[hash*lastKnownWays&uint64(len(l.copies)-1):][:lastKnownWays]
	place = &ways[0]
	for i := range ways {
		if ways[i].hash == hash {
			return &ways[i], hash
		}
		if ways[i].expires < place.expires {
			place = &ways[i]
		}
	}
	return place, hash
}

func (l *lastKnown) remember(key string, product Product, life time.Duration) {
	if l.frozen.Load() {
		return
	}
	expires := l.clock.Now() + life
	l.mu.Lock()
	defer l.mu.Unlock()
	place, hash := l.place(key)
	*place = lastCopy{hash, product, expires}
}

func (l *lastKnown) recall(key string) (Product, bool) {
	now := l.clock.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	if place, hash := l.place(key); place.hash == hash && now < place.expires {
		return place.product, true
	}
	return Product{}, false
}
