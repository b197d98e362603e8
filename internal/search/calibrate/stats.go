package calibrate

import (
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
)

// times sums up some times, in seconds.
type times struct {
	count                int
	mean, deviation, p95 float64
}

// summarize counts the slowest hundredth as no slower than the rest, so that one stall cannot move the mean.
func summarize(all []float64) times {
	slices.Sort(all)
	t, most := times{count: len(all), p95: quantile(all, 0.95)}, quantile(all, 0.99)
	var squares float64
	for _, took := range all {
		t.mean += min(took, most) / float64(len(all))
		squares += min(took, most) * min(took, most) / float64(len(all))
	}
	t.deviation = math.Sqrt(max(squares-t.mean*t.mean, 0))
	return t
}

// timesOf sums up the hits or the misses among the visits.
func timesOf(visits []visit, miss bool) times {
	var all []float64
	for _, v := range visits {
		if v.timed && v.miss == miss && !v.shared {
			all = append(all, v.took())
		}
	}
	return summarize(all)
}

// quantile is the zero value if sorted is empty.
func quantile[T any](sorted []T, share float64) (value T) {
	if len(sorted) == 0 {
		return value
	}
	return sorted[int(share*float64(len(sorted)-1)+0.5)]
}

// ratio is 0 where there is nothing to divide by.
func ratio(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return part / whole
}

// near reports whether neither figure is over factor times the other.
func near(a, b, factor float64) bool { return a <= b*factor && b <= a*factor }

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

// spoken is a time for people to read.
func spoken(seconds float64) string { return units.Duration(duration(seconds)) }

// written is a time for a profile, with three significant digits.
func written(seconds float64) string {
	unit, size := "s", 1.0
	if seconds > 0 && seconds < 1 {
		unit, size = "ms", 1e-3
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(seconds/size, 'g', 3, 64), 64) // it was just formatted
	return strconv.FormatFloat(rounded, 'f', -1, 64) + unit
}
