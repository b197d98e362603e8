// Package drift finds where a series of measurements shifted, and tells that from noise. It is pure.
//
// Two tests decide whether anything shifted. Both read the series from its start and never look ahead,
// so asking again after each new value adds no false alarms. Only then does a fit say where and by how much.
package drift

import (
	"math"
	"slices"
	"sort"
)

// falseAlarms bounds the chance that the rank test ever fires on any of a set of steady series.
const falseAlarms = 0.01

// shifted runs both tests in both directions. The series is one of so many that are watched together.
func shifted(values []float64, among int) bool {
	negated := make([]float64, len(values))
	for i, v := range values {
		negated[i] = -v
	}
	// A rise is the bad news, and gets most of the allowed false alarms.
	chance := falseAlarms / float64(among)
	return rose(values, 1/(0.8*chance)) || rose(negated, 1/(0.2*chance))
}

// rose reports whether the ranks ever gave such odds against a steady series, or the values jumped.
func rose(values []float64, odds float64) bool {
	var bets wealth
	sorted := make([]float64, 0, len(values))
	for i, v := range values {
		if jumped(sorted, values[i:]) {
			return true
		}
		// A value ranks below its equals, so ties are never evidence.
		at := sort.SearchFloat64s(sorted, v)
		sorted = slices.Insert(sorted, at, v)
		if bets.settle(sorted, at) >= odds {
			return true
		}
	}
	return false
}

// wealth is a conformal test martingale (Vovk, Nouretdinov and Gammerman, 2003).
//
// In a steady series each new value is as likely to take any rank among those so far, whatever the
// distribution. So a bet on a high rank is fair, and by Ville's inequality a stake of 1 ever grows
// to N with a chance of at most 1/N. In a rising series the bet keeps winning.
type wealth struct {
	// late bets on a shift after a steady time, which puts each value in the top third, or tenth, and so on.
	late [4]float64
	// creep bets on a drift from early on, which puts each value among the top few: a sequential Mann-Kendall
	// test. It leaves out values beyond Tukey's fences, since in a short series one bad night would outrank all the rest.
	creep [2]float64
}

// settle pays out on the newest value, which is sorted[at], and returns the whole wealth.
// A shift may begin at any time, so each value brings a stake of its own. All the stakes add up to 1.
func (w *wealth) settle(sorted []float64, at int) (total float64) {
	n := float64(len(sorted))
	for i, top := range [len(w.late)]float64{3, 10, 30, 100} {
		w.late[i] += 0.4 / float64(len(w.late)) * 20 / ((n + 19) * (n + 20))
		w.late[i] *= payout(len(sorted)-1-at, len(sorted), n/top)
		total += w.late[i]
	}
	low, high := quantileOfSorted(sorted, 0.25), quantileOfSorted(sorted, 0.75)
	from := sort.SearchFloat64s(sorted, low-1.5*(high-low))
	to := sort.Search(len(sorted), func(i int) bool { return sorted[i] > high+1.5*(high-low) })
	for i, depth := range [len(w.creep)]float64{1.2, 2.5} {
		w.creep[i] += 0.6 / float64(len(w.creep)) * 2 / ((n + 1) * (n + 2))
		if from <= at && at < to {
			w.creep[i] *= payout(to-1-at, to-from, depth)
		}
		total += w.creep[i]
	}
	return total
}

// payout is what a bet returns if the value has so many of count above it. Its mean over all ranks is 1.
// The bet falls off by a factor of e with each depth ranks from the top.
func payout(above, count int, depth float64) float64 {
	// This part is spread evenly, so that one odd value cannot lose everything.
	const hedge = 0.05
	n := float64(count)
	share := math.Exp(-float64(above)/depth) * math.Expm1(-1/depth) / math.Expm1(-n/depth)
	return hedge + (1-hedge)*n*share
}

const (
	// MinLevel is the fewest values that make a level. Fewer may be bad nights.
	MinLevel = 5
	// MinValues is the shortest series in which a jump can be told.
	MinValues = 13
)

// jumped is a control chart's run rule: the next five values all lie far above the earlier ones, which
// are sorted. Ranks ignore size, and would need many more values to believe even a tenfold step.
func jumped(earlier, next []float64) bool {
	needed := max(MinLevel, MinValues-len(earlier))
	if len(earlier) < MinLevel || len(next) < needed {
		return false
	}
	odd := len(earlier) / 10
	low, high := earlier[odd], earlier[len(earlier)-1-odd]
	return slices.Min(next[:needed]) > high+1.5*(high-low)
}
