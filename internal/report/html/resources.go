package html

import (
	"math"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/resource"
	"github.com/cachedrill/cachedrill/results"
)

// resources draws the use of each resource's busiest part. A reading stands for all the time since the one before it.
func (t *timeline) resources() {
	series := resource.NewMeters(t.rec).Series()
	for _, r := range resource.All() {
		points, known := series[r]
		if !known {
			continue
		}
		t.add(t.chart("Resources in use", assertions.Ratio), string(r), false, func(span results.Span) (float64, bool) {
			next := points.FirstFrom((span.From+span.To)/2 + 1)
			if next == points.Len() {
				return math.NaN(), false
			}
			return points.Item(next).Share, false
		})
	}
}
