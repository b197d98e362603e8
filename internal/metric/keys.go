package metric

import (
	"hash/maphash"
	"iter"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/paged"
	"github.com/cachedrill/cachedrill/results"
)

// maxSummedKeys is how many keys KeyTotals sums in memory.
const maxSummedKeys = 4096

var keySeed = maphash.MakeSeed()

// keyCodec has a key's hash stand for its time, so that sorting brings its counts together.
var keyCodec = &paged.Codec[results.KeyCount]{
	Time: func(k *results.KeyCount) time.Duration { return time.Duration(maphash.String(keySeed, k.Key)) },
	Fields: func(c *paged.Coder, k *results.KeyCount) {
		c.String(&k.Key)
		c.Ints(&k.Count)
	},
}

// KeyTotals adds up the counts that of picks from each record, and yields every key once, in no order.
// A long run can name a million keys, so the sums go where the records are.
func KeyTotals(hot results.List[results.HotKeys], of func(results.HotKeys) []results.KeyCount) iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		sums, parts := map[string]int64{}, paged.NewSorter(paged.StoreOf(hot), keyCodec)
		// empty passes the sums on, and is false if no more are wanted.
		empty := func(to func(string, int64) bool) bool {
			defer clear(sums)
			for key, count := range sums {
				if !to(key, count) {
					return false
				}
			}
			return true
		}
		setAside := func(key string, count int64) bool {
			parts.Add(&results.KeyCount{Key: key, Count: count})
			return true
		}
		inParts := false
		for record := range hot.All() {
			for _, k := range of(*record) {
				sums[k.Key] += k.Count
			}
			if len(sums) > maxSummedKeys {
				inParts = empty(setAside)
			}
		}
		if inParts {
			empty(setAside)
			sums = map[string]int64{} // a small one is quicker to clear
		}
		var hash time.Duration
		for part := range parts.Sorted() {
			next := keyCodec.Time(part)
			if next != hash && !empty(yield) {
				return
			}
			hash = next
			sums[part.Key] += part.Count
		}
		empty(yield)
	}
}
