package html

import (
	"math"
	"sort"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/resource"
	"github.com/cachedrill/cachedrill/results"
)

// resources draws the use of each resource's busiest part. A reading stands for all the time since the one before it.
func (t *timeline) resources() {
	for _, use := range resource.Summarize(t.rec).Uses {
		t.add(t.chart("Resources in use", assertions.Ratio), string(use.Resource), false, func(span results.Span) (float64, bool) {
			middle := (span.From + span.To) / 2
			next := sort.Search(len(use.Series), func(i int) bool { return use.Series[i].At > middle })
			if next == len(use.Series) {
				return math.NaN(), false
			}
			return use.Series[next].Share, false
		})
	}
}
