package dashboard

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/metric"
)

// counterName is a bare series that Prometheus's naming marks as a counter.
var counterName = regexp.MustCompile(`^[a-zA-Z_]\w*_(total|count)\s*(\{.*\})?$`)

// isCounter reports whether a rate's series are totals. One that only looks so may be a ramp, so the user is asked.
func (r *reader) isCounter(f *figure) (bool, error) {
	stated := r.Units[f.metric.Name]
	if f.metric.Units[0] != metric.PerSecond || stated != "" {
		return stated == counterUnit, nil
	}
	if !slices.ContainsFunc(f.series, func(s *series) bool { return s.mark == 0 || !counterName.MatchString(s.query) }) {
		// Only in Prometheus's own answer is the name proof: a panel's legend may keep it after rate().
		return true, nil
	}
	for _, s := range f.series {
		if !strings.Contains(s.query, "rate(") && keepsRising(s.points) {
			return false, s.errorf(0, "%s keeps rising, as a counter does; if it is one, add --unit %s=%s, and if it is a rate, --unit %[2]s=/s",
				quoted(s.name), f.metric.Name, counterUnit)
		}
	}
	return false, nil
}

// keepsRising allows for restarts, and for a panel's rounding, which hides most rises of a large total.
func keepsRising(points []point) bool {
	var rises, falls int
	for i := 1; i < len(points); i++ {
		if points[i].value > points[i-1].value {
			rises++
		} else if points[i].value < points[i-1].value {
			falls++
		}
	}
	return rises >= 2 && rises >= 5*falls
}

// scrapesOf undoes a step that is finer than the scrapes, at which a counter stands still and then jumps. Such pauses are
// all about as long, unlike those of real traffic. The scrapes were evenly spaced, whenever the steps saw them.
func scrapesOf(points []point) []point {
	var changes []point
	var pauses []int
	still := 0
	for i := 1; i < len(points); i++ {
		if points[i].value == points[i-1].value {
			still++
			continue
		}
		if len(changes) > 0 {
			pauses = append(pauses, still)
		}
		changes, still = append(changes, points[i]), 0
	}
	if len(changes) <= minPoints || 4*len(changes) > 3*len(points) || slices.Max(pauses) > slices.Min(pauses)+1 ||
		len(points) > (len(changes)+2)*(slices.Max(pauses)+1) {
		return points
	}
	first, last := changes[0].at, changes[len(changes)-1].at
	for i := range changes {
		changes[i].at = first.Add(last.Sub(first) / time.Duration(len(changes)-1) * time.Duration(i))
	}
	return changes
}
