package fault

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// maxExpired is how many keys can be given one deadline in a second or so.
const maxExpired = 100_000

var expireKind = kind{
	name:    "expire",
	needs:   Resources{Cache: true},
	instant: true,
	evicts:  true,
	effects: RemovesEntriesOnce | ExpiresEntries,
	fill: func(s *Step, id string) {
		if !s.namesKeys() && s.Pattern == "" {
			s.Key = id
		}
	},
	validate: validateExpire,
	prepare: func(s Step, system control.System) (fault, error) {
		cache, err := cacheCapability[control.CacheKeys](s, system)
		if err != nil {
			return nil, err
		}
		e := &expire{system: system, sampledKeys: sampledKeys{cache: cache}, pattern: s.Pattern}
		if s.Pattern == "" {
			err = e.resolveKeys(s, system)
		} else {
			err = e.resolvePattern(s, system)
		}
		name := s.Pattern
		if len(e.named) > 0 {
			name = e.named[0]
		}
		if err == nil && !s.delegated() {
			err = cache.CanExpire(name, s.Pattern != "")
		}
		if err != nil {
			return nil, problem.At("type", "cannot expire the entries: %v", err)
		}
		return e, checkDatabase(system, e.shards, cmp.Or(s.Pattern, system.CacheKey.Pattern()))
	},
}

func validateExpire(s Step, _ time.Duration) error {
	given := slices.DeleteFunc([]bool{s.Key != "", len(s.Keys) > 0, s.Top != 0, s.Pattern != ""}, func(is bool) bool { return !is })
	switch {
	case len(given) != 1:
		return problem.At("key", "the step must say once what expires; give one of key, keys, top and pattern")
	case s.Top < 0 || s.Top > maxExpired:
		return problem.At("top", "%s keys cannot expire in one instant; use 1 to %s, or flush", units.Count(s.Top), units.Count(maxExpired))
	case len(s.Keys) > maxExpired:
		return problem.At("keys", "there are %s keys; keep to %s, or flush", units.Count(len(s.Keys)), units.Count(maxExpired))
	default:
		return nil
	}
}

// namesKeys reports whether the step picks entries by their ids.
func (s Step) namesKeys() bool { return s.Key != "" || len(s.Keys) > 0 || s.Top != 0 }

// expire ends entries in one instant, as happens to those that were cached together with one TTL.
type expire struct {
	sampledKeys
	system control.System
	shards []int
	// Either the keys are named, or they match the pattern when the step is armed.
	named   []string
	pattern string
}

func (e *expire) resolvePattern(s Step, system control.System) (err error) {
	e.shards, err = pickShards(s, system)
	if err != nil {
		return err
	}
	return canWatch(e.cache, e.shards, e.pattern, e.pattern)
}

func (e *expire) resolveKeys(s Step, system control.System) error {
	ids := s.Keys
	if s.Key != "" {
		ids = []string{s.Key}
	}
	for rank := range s.Top {
		ids = append(ids, system.KeyID(rank+1))
	}
	// Any server of a pool may hold a key.
	_, pooled := system.Cache.(control.CachePool)
	if pooled {
		e.shards, _ = pickShards(s, system) // a pool always knows its size
	}
	for _, id := range ids {
		key, err := system.CacheKey(id)
		if err != nil {
			return err
		}
		e.named = append(e.named, key)
		if pooled {
			continue
		}
		shard, err := system.Cache.ShardOf(key)
		if err != nil {
			return err
		}
		if !slices.Contains(e.shards, shard) {
			e.shards = append(e.shards, shard)
		}
	}
	slices.Sort(e.named)
	e.named = slices.Compact(e.named)
	// The longest name is the one that a server might not take.
	longest := slices.MaxFunc(e.named, func(a, b string) int { return cmp.Compare(len(a), len(b)) })
	_, _, err := e.cache.Expiries([]string{longest})
	return err
}

func (e *expire) parts() []string { return shardNames(e.shards) }

func (e *expire) asked() string {
	switch len(e.named) {
	case 0:
		return fmt.Sprintf("%q expired", e.pattern)
	case 1:
		return fmt.Sprintf("%q expired", e.named[0])
	default:
		return units.Count(len(e.named)) + " keys expired at once"
	}
}

func (e *expire) leadTime() time.Duration {
	if e.pattern != "" {
		return scanLeadTime
	}
	return defaultLeadTime
}

func (e *expire) scope() control.Scope {
	if e.pattern != "" {
		return patternScope(e.system, e.shards, e.pattern, nil)
	}
	return control.Scope{Servers: serversOf(e.system, e.shards, false), Keys: showable(e.named)}
}

func (e *expire) variables() []string {
	switch len(e.named) {
	case 0:
		return []string{"CACHEDRILL_PATTERN=" + e.pattern}
	case 1:
		return []string{"CACHEDRILL_KEY=" + e.named[0]}
	default:
		return nil
	}
}

func (e *expire) arm() (undoAction, error) {
	if e.pattern == "" {
		return nil, e.sample(e.named)
	}
	switch keys, all, err := e.cache.Matching(e.shards, e.pattern, maxExpired); {
	case err != nil:
		return nil, fmt.Errorf("cannot scan for %q: %w", e.pattern, err)
	case !all:
		return nil, permanentError{fmt.Errorf("%q matches over %s keys, or the cache is too large to scan in time; use top, or flush the pattern", e.pattern, units.Count(maxExpired))}
	default:
		return nil, e.sample(keys)
	}
}

func (e *expire) inject() error {
	removed, err := e.cache.Expire(e.keys)
	e.removed.Store(removed)
	return err
}
