package fault

import (
	"fmt"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// flushSample is how many of the matching entries are watched.
const flushSample = 1000

// flushPattern is a flush of the entries whose names match, one after the other.
type flushPattern struct {
	witnesses
	system  control.System
	shards  []int
	pattern string
	// only is nil for the step's own pattern, which takes all that it matches.
	only func(name string) bool
}

// prepareFlushPattern tries the privileges on example, a name that the pattern covers.
func prepareFlushPattern(s Step, system control.System, shards []int, pattern, example string) (fault, error) {
	cache, err := offered[control.CacheKeys](s, system)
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
	f := &flushPattern{witnesses: witnesses{cache: cache}, system: system, shards: shards, pattern: pattern}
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
func (f *flushPattern) lead() time.Duration { return scanLead }
func (f *flushPattern) variables() []string { return []string{"CACHEDRILL_PATTERN=" + f.pattern} }

func (f *flushPattern) arm() (control.Undo, error) {
	keys, _, err := f.cache.Matching(f.shards, f.pattern, flushSample)
	if err != nil {
		return control.Undo{}, fmt.Errorf("cannot scan for %q: %w", f.pattern, err)
	}
	return control.Undo{}, f.note(slices.DeleteFunc(keys, func(key string) bool { return f.only != nil && !f.only(key) }))
}

func (f *flushPattern) inject() error {
	removed, err := f.cache.Remove(f.shards, f.pattern, f.only)
	f.removed.Store(removed)
	return err
}
