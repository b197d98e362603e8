package control

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/system/control/keyname"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// kindSample is how many names are listed, and sizeSample how many entries of each kind are measured.
	kindSample, sizeSample = 5000, 20
	maxKinds               = 40
)

// CacheSizes is a cache that can tell an entry's size without reading it.
type CacheSizes interface {
	// Sizes gives the bytes that each entry takes, or 0 for a key that is not cached.
	Sizes(keys []string) ([]int64, error)
}

// SampleKinds groups some of the cache's entries by the shape of their names, the commonest first.
// It reads names, expiry times and sizes, and no value. It returns nothing if the cache will not list its keys.
func SampleKinds(whole Cache, isID func(text string) bool) []results.EntryKind {
	cache, named := whole.(CacheKeys)
	if !named {
		return nil
	}
	count, err := whole.Shards()
	if err != nil {
		return nil
	}
	shards := make([]int, count)
	for i := range shards {
		shards[i] = i
	}
	keys, _, err := cache.Matching(shards, "*", kindSample)
	if err != nil || len(keys) == 0 {
		return nil
	}
	ends, now, err := cache.Expiries(keys)
	if err != nil {
		return nil
	}
	groups := map[results.EntryKind]*kindGroup{}
	for i, key := range keys {
		var kind results.EntryKind
		kind.Shape, kind.Keyed = keyname.Kind(key, isID)
		if ends[i] > now {
			groups[kind] = cmp.Or(groups[kind], &kindGroup{kind: kind})
			groups[kind].add(key, ends[i], now)
		}
	}
	sorted := slices.SortedFunc(maps.Values(groups), func(a, b *kindGroup) int {
		return cmp.Or(len(b.keys)-len(a.keys), cmp.Compare(a.kind.Shape, b.kind.Shape))
	})
	var kinds []results.EntryKind
	for _, group := range sorted[:min(len(sorted), maxKinds)] {
		kinds = append(kinds, group.describe(whole))
	}
	return kinds
}

// kindGroup has the sampled entries of one kind.
type kindGroup struct {
	kind results.EntryKind
	keys []string
	// left has the times left of those that expire.
	left []time.Duration
}

func (g *kindGroup) add(key string, end, now time.Duration) {
	g.keys = append(g.keys, key)
	if end != clock.Forever {
		g.left = append(g.left, end-now)
	}
}

func (g *kindGroup) describe(cache Cache) results.EntryKind {
	kind := g.kind
	kind.Sampled, kind.Lasting = int64(len(g.keys)), int64(len(g.keys)-len(g.left))
	if len(g.left) > 0 {
		slices.Sort(g.left)
		kind.Longest, kind.Median = g.left[len(g.left)-1], g.left[len(g.left)/2]
	}
	measurer, measures := cache.(CacheSizes)
	if !measures {
		return kind
	}
	picked, _ := Spread(g.keys, sizeSample)
	sizes, _ := measurer.Sizes(picked) // without the privilege, the size stays unknown
	sizes = slices.DeleteFunc(sizes, func(size int64) bool { return size <= 0 })
	for _, size := range sizes {
		kind.Size += size
	}
	kind.Size /= int64(max(len(sizes), 1))
	return kind
}
