package html

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

type hotKey struct {
	results.KeyCount
	// Width is that of its bar, in per cent.
	Width int64
}

func hottest(rec *results.Recording, of func(results.HotKeys) []results.KeyCount) []hotKey {
	const maxKeys = 10
	var keys []hotKey
	for key, count := range metric.KeyTotals(rec.HotKeyList(), of) {
		next := hotKey{KeyCount: results.KeyCount{Key: key, Count: count}}
		place, _ := slices.BinarySearchFunc(keys, next, func(a, b hotKey) int { return cmp.Or(cmp.Compare(b.Count, a.Count), strings.Compare(a.Key, b.Key)) })
		keys = slices.Insert(keys, place, next)[:min(len(keys)+1, maxKeys)]
	}
	for i := range keys {
		keys[i].Width = max(1, 100*keys[i].Count/max(1, keys[0].Count))
	}
	return keys
}
