package assertions

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
)

const (
	shardShareName = "shard_share"
	// fewestOperations keeps chance from moving a share by much more than ten points.
	fewestOperations = 100
)

// addParts adds what each part of a split counter did between two samples.
func (rise *increase) addParts(first, last results.Sample) {
	for part, total := range last.Parts {
		if rise.byPart == nil {
			rise.byPart = map[string]float64{}
		}
		rise.byPart[part] += total - first.Parts[part]
	}
}

// A share is the increase of the part that rose most in the interval, over that of
// all parts. The busiest is found anew for each interval, since a hot key can move.
func (t *trial) judgeShare(rise increase, interval scope) finding {
	f := finding{verdict: Inconclusive, when: interval.extent(), reason: rise.gap}
	if rise.gap != "" {
		return f
	}
	if rise.of < fewestOperations {
		f.reason = fmt.Sprintf("too few samples: there were %s operations %s, and a share needs %d; widen every, or raise the load",
			units.Number(rise.of), between(f.when), fewestOperations)
		return f
	}
	parts := slices.Sorted(maps.Keys(rise.byPart))
	busiest := parts[0]
	for _, part := range parts {
		if rise.byPart[part] > rise.byPart[busiest] {
			busiest = part
		}
	}
	f.value = new(rise.byPart[busiest] / rise.of)
	f.verdict, f.reason = Pass, t.figure(f)
	f.evidence = []string{fmt.Sprintf("the busiest of %d was %s, with %s of %s operations in %s",
		len(parts), quote(busiest), units.Number(rise.byPart[busiest]), units.Number(rise.of), units.Duration(rise.measured))}
	if !t.holds(*f.value) {
		f.verdict = Fail
	}
	return f
}
