package fault

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

var flushKind = kind{
	name:     "flush",
	needs:    Resources{Cache: true},
	instant:  true,
	evicts:   true,
	effects:  RemovesEntriesOnce,
	validate: func(s Step, _ time.Duration) error { return validateShard(s) },
	prepare: func(s Step, system control.System) (fault, error) {
		shards, err := resolveShards(s, system)
		if err != nil {
			return nil, err
		}
		switch entries := distinctPattern(system); {
		case s.Pattern != "":
			return prepareFlushPattern(s, system, shards, s.Pattern, s.Pattern)
		case entries != "" && !mayLoseAnything(s, system):
			// By name even if the database holds nothing else now: a session may come at any moment.
			example, _ := system.CacheKey("*") // it has just given the pattern
			return prepareFlushPattern(s, system, shards, entries, example)
		default:
			return prepareFlush(s, system, shards)
		}
	},
}

// flush empties the cache's database on shards. Counting entries could not confirm it, since traffic refills them at once.
// For the same reason it has no undo, and neither has flushPattern.
type flush struct {
	blastRadius
	// address is set if there is one shard.
	address string
	// entries is what the shards held beforehand.
	entries int64
	// names is nil if keys cannot be listed, and for the shop, whose cache is known to be the one that the load uses.
	names control.CacheKeys
	// lookups is set if the servers will not list their keys. The application's lookups then stand for its entries.
	lookups *shardUse
	// inUse is set once the shards are seen to hold an entry of the workload.
	inUse atomic.Bool
}

func prepareFlush(s Step, system control.System, shards []int) (fault, error) {
	radius, err := newBlastRadius(s, system, shards, control.LosesDatabase)
	if err != nil {
		return nil, err
	}
	for _, shard := range shards {
		if s.delegated() {
			break
		}
		if err := system.Cache.CanFlush(shard); err != nil {
			return nil, problem.At("type", "cannot flush shard %d: %v", shard, err)
		}
	}
	f := &flush{blastRadius: radius}
	names, named := system.Cache.(control.CacheKeys)
	if ownsCache(system) || !named {
		f.inUse.Store(true)
		return f, nil
	}
	f.names = names
	_, _, err = f.names.Matching(shards, f.entryPattern(), 1)
	if errors.Is(err, control.ErrUnlisted) {
		f.lookups = new(newShardUse(system, shards))
	} else if err != nil {
		return nil, problem.At("type", "cannot look for the entries that the flush removes: %v", err)
	}
	if s.delegated() {
		return f, nil
	}
	return f, checkDatabase(system, shards, distinctPattern(system))
}

// entryPattern takes any key for an entry if the profile does not name them.
func (f *flush) entryPattern() string { return cmp.Or(f.system.CacheKey.Pattern(), "*") }

// findEntries notes whether the flush has something of the workload's to remove.
func (f *flush) findEntries() error {
	if f.inUse.Load() {
		return nil
	}
	if f.lookups != nil {
		_, err := f.lookups.use(false)
		f.inUse.CompareAndSwap(false, err == nil)
		return nil
	}
	keys, _, err := f.names.Matching(f.shards, f.entryPattern(), 1)
	if err != nil {
		return fmt.Errorf("cannot look for the cache's entries: %w", err)
	}
	if len(keys) > 0 {
		f.inUse.Store(true)
	}
	return nil
}

var errNoEntries = errors.New("none of the workload's entries was cached there; check cache.key and, for Valkey, the database number in cache.url, or start later")

func (f *flush) asked() string { return shardsText(f.shards) + " emptied" }

func (f *flush) variables() []string {
	if len(f.shards) != 1 {
		return nil
	}
	return shardVariables(f.shards[0], f.address)
}

func (f *flush) arm() (undoAction, error) {
	if len(f.shards) == 1 {
		f.address = addressOf(f.system.Cache, f.shards[0])
	}
	f.entries = 0
	for _, shard := range f.shards {
		entries, err := f.system.Cache.Entries(shard)
		if err != nil {
			return nil, fmt.Errorf("cannot count the entries of shard %d: %w", shard, err)
		}
		f.entries += entries
		if err := plant(f.system.Cache, shard, f.marker); err != nil {
			return nil, err
		}
	}
	return nil, f.findEntries()
}

func (f *flush) inject() error {
	if err := f.findEntries(); err != nil {
		return err
	}
	if !f.inUse.Load() {
		return errNoEntries // whatever else is there would go for nothing
	}
	for _, shard := range f.shards {
		if err := f.system.Cache.Flush(shard); err != nil {
			return fmt.Errorf("shard %d: %w", shard, err)
		}
	}
	return nil
}

func (f *flush) confirm() (string, error) {
	var kept []int
	for _, shard := range f.shards {
		there, err := f.system.Cache.Planted(shard, f.marker)
		if err != nil {
			return "", fmt.Errorf("cannot read from shard %d: %w", shard, err)
		}
		if there {
			kept = append(kept, shard)
		}
	}
	if len(kept) > 0 {
		_ = f.findEntries() // for a flush that someone else has yet to make; the next probe repeats it
		// Waiting longer would let an eviction pass for the flush.
		return fmt.Sprintf("%d of %d emptied", len(f.shards)-len(kept), len(f.shards)),
			permanentError{fmt.Errorf("shard %d still holds the marker planted before the flush", kept[0])}
	}
	if !f.inUse.Load() {
		return "nothing cached", permanentError{errNoEntries}
	}
	return fmt.Sprintf("%s (entries before: %s)", f.asked(), units.Count(f.entries)), nil
}

// flushSample is how many of the matching entries are watched.
const flushSample = 1000

// flushPattern is a flush of the entries whose names match, one after the other.
type flushPattern struct {
	sampledKeys
	system  control.System
	shards  []int
	pattern string
	// address is set if there is one shard.
	address string
	// only is nil for the step's own pattern, which takes all that it matches.
	only func(name string) bool
}

// prepareFlushPattern tries the privileges on example, a name that the pattern covers.
func prepareFlushPattern(s Step, system control.System, shards []int, pattern, example string) (fault, error) {
	cache, err := cacheCapability[control.CacheKeys](s, system)
	if err != nil {
		return nil, err
	}
	err = canWatch(cache, shards, pattern, example)
	if err == nil && !s.delegated() {
		err = cache.CanRemove(example)
	}
	switch {
	case err != nil && s.Pattern == "":
		return nil, problem.At("type", "cannot flush %q, the entries under cache.key: %v; or, %s", pattern, err, orDisposable)
	case err != nil:
		return nil, problem.At("pattern", "cannot flush %q: %v", pattern, err)
	}
	f := &flushPattern{sampledKeys: sampledKeys{cache: cache}, system: system, shards: shards, pattern: pattern}
	if s.Pattern == "" {
		f.only = isEntry(system)
	}
	return f, checkDatabase(system, shards, pattern)
}

// canWatch tries the reads that confirm a fault on a pattern.
func canWatch(cache control.CacheKeys, shards []int, pattern, example string) error {
	_, _, err := cache.Matching(shards, pattern, 1)
	if err == nil {
		_, _, err = cache.Expiries([]string{example})
	}
	return err
}

func (f *flushPattern) scope() control.Scope {
	return patternScope(f.system, f.shards, f.pattern, f.only)
}

func (f *flushPattern) parts() []string { return shardNames(f.shards) }
func (f *flushPattern) asked() string {
	return fmt.Sprintf("%q removed from %s", f.pattern, shardsText(f.shards))
}
func (f *flushPattern) leadTime() time.Duration { return scanLeadTime }

func (f *flushPattern) variables() []string {
	variables := []string{"CACHEDRILL_PATTERN=" + f.pattern}
	if len(f.shards) != 1 {
		return variables
	}
	return append(variables, shardVariables(f.shards[0], f.address)...)
}

func (f *flushPattern) arm() (undoAction, error) {
	if len(f.shards) == 1 {
		f.address = addressOf(f.system.Cache, f.shards[0])
	}
	keys, _, err := f.cache.Matching(f.shards, f.pattern, flushSample)
	if err != nil {
		return nil, fmt.Errorf("cannot scan for %q: %w", f.pattern, err)
	}
	return nil, f.sample(slices.DeleteFunc(keys, func(key string) bool { return f.only != nil && !f.only(key) }))
}

func (f *flushPattern) inject() error {
	removed, err := f.cache.Remove(f.shards, f.pattern, f.only)
	f.removed.Store(removed)
	return err
}
