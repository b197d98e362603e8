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
	// versions is nil unless the cache numbers its entries. They are then told by those numbers.
	versions []uint64
	// removed counts the entries that the servers said they removed. It is the only
	// evidence for one without a TTL that is refilled before the first probe.
	removed atomic.Int64
}

func (k *sampledKeys) sample(keys []string) error {
	ends, versions, _, err := k.read(keys)
	if err == nil {
		k.keys, k.ends, k.versions = keys, ends, versions
	}
	return err
}

func (k *sampledKeys) read(keys []string) (ends []time.Duration, versions []uint64, now time.Duration, err error) {
	ends, now, err = k.cache.Expiries(keys)
	versioned, numbers := k.cache.(control.CacheVersions)
	if err == nil && numbers {
		versions, err = versioned.Versions(keys)
	}
	if err != nil {
		return nil, nil, 0, fmt.Errorf("cannot read when the entries end: %w", err)
	}
	return ends, versions, now, nil
}

// confirm counts what became of the entries.
func (k *sampledKeys) confirm() (string, error) {
	ends, versions, now, err := k.read(k.keys)
	if err != nil {
		return "", err
	}
	var gone, refilled, unclear int
	var kept []string
	for i, was := range k.ends {
		changed, telling := ends[i] != was, was != clock.Forever
		if versions != nil {
			changed, telling = versions[i] != k.versions[i], versions[i] != 0
		}
		switch {
		case was <= now: // not cached, or due to end anyway
		case ends[i] == 0:
			gone++
		case changed:
			refilled++
		case !telling:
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
		return measured, errors.New("the entries are there and have no TTL or version, so a refill cannot be told from no change")
	default:
		return "nothing cached", permanentError{errors.New("none of the keys was cached; check cache.key or the pattern and, for Valkey, the database number in cache.url, or start later")}
	}
}
