package fault

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// scanLeadTime is time enough to scan a few million keys on each shard.
const scanLeadTime = 4 * time.Second

// sampledKeys are entries that a fault should remove. Traffic may put one back at once with the
// same value, so each is told by its expiry time, which a refill changes.
type sampledKeys struct {
	cache control.CacheKeys
	keys  []string
	ends  []time.Duration
	// removed counts the entries that the servers said they removed. It is the only
	// evidence for one without a TTL that is refilled before the first probe.
	removed atomic.Int64
}

func (k *sampledKeys) sample(keys []string) error {
	ends, _, err := k.cache.Expiries(keys)
	if err != nil {
		return fmt.Errorf("cannot read when the entries end: %w", err)
	}
	k.keys, k.ends = keys, ends
	return nil
}

// confirm counts what became of the entries.
func (k *sampledKeys) confirm() (string, error) {
	ends, now, err := k.cache.Expiries(k.keys)
	if err != nil {
		return "", fmt.Errorf("cannot read when the entries end: %w", err)
	}
	var gone, refilled, unclear int
	var kept []string
	for i, was := range k.ends {
		switch {
		case was <= now: // not cached, or due to end anyway
		case ends[i] == 0:
			gone++
		case ends[i] != was:
			refilled++
		case was == clock.Forever:
			unclear++
		default:
			kept = append(kept, k.keys[i])
		}
	}
	measured := fmt.Sprintf("%s gone and %s refilled of %s watched", units.Count(gone), units.Count(refilled), units.Count(gone+refilled+unclear+len(kept)))
	removed := k.removed.Load()
	if removed > 0 {
		measured = fmt.Sprintf("entries removed: %s (%s)", units.Count(removed), measured)
	}
	switch {
	case len(kept) > 0:
		return measured, fmt.Errorf("%q is still cached as before", kept[0])
	case removed > 0 || gone+refilled > 0 && gone+refilled >= unclear:
		return measured, nil
	case unclear > 0:
		return measured, errors.New("the entries are there and have no TTL, so a refill cannot be told from no change")
	default:
		return "nothing cached", permanentError{errors.New("none of the keys was cached; check cache.key or the pattern, and the database number in cache.url, or start later")}
	}
}
