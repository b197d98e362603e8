package metric

import (
	"fmt"
	"maps"
	"testing"

	"github.com/cachedrill/cachedrill/results"
)

func TestKeyTotalsAreExactForAnyNumberOfKeys(t *testing.T) {
	for _, keys := range []int{50, 2 * maxSummedKeys} {
		var rec results.Recording
		want := map[string]int64{}
		for i := range 5 * keys / 2 {
			k := results.KeyCount{Key: fmt.Sprint("k", i%keys), Count: int64(i)}
			rec.HotKeys, want[k.Key] = append(rec.HotKeys, results.HotKeys{Reads: []results.KeyCount{k}}), want[k.Key]+k.Count
		}
		got := maps.Collect(KeyTotals(rec.HotKeyList(), func(h results.HotKeys) []results.KeyCount { return h.Reads }))
		if !maps.Equal(got, want) {
			t.Errorf("the totals of %d keys are wrong", keys)
		}
	}
}
