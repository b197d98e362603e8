package workloads

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

func (w Workload) validateZipf(catalog *Catalog) error {
	if !(w.Exponent >= 0) || math.IsInf(w.Exponent, 0) {
		return problem.At("exponent", "%v is not an exponent; use a number from 0 (uniform) up, such as 1", w.Exponent)
	}
	if catalog != nil && catalog.Weighted() && w.Exponent != 1 {
		return problem.At("exponent", "the keys' weights already say how often each is read; remove either exponent or keys.weight")
	}
	return nil
}

// powerLaw gives rank x the weight x^-exponent.
type powerLaw struct{ exponent float64 }

func newPowerLaw(exponent float64) powerLaw {
	// From here on the second key's share is below 2^-100, and greater exponents only overflow.
	const steepest = 100
	return powerLaw{min(exponent, steepest)}
}

func (p powerLaw) weight(x float64) float64 { return math.Pow(x, -p.exponent) }

// area is the integral of weight from 1 to x. Expm1 keeps it precise for exponents near 1.
func (p powerLaw) area(x float64) float64 {
	if p.exponent == 1 {
		return math.Log(x)
	}
	return math.Expm1((1-p.exponent)*math.Log(x)) / (1 - p.exponent)
}

// rankOf is the inverse of area.
func (p powerLaw) rankOf(area float64) float64 {
	if p.exponent == 1 {
		return math.Exp(area)
	}
	return math.Exp(math.Log1p(max(-1, (1-p.exponent)*area)) / (1 - p.exponent))
}

// total sums the weights of ranks 1 to n: the first one by one, the rest by the Euler-Maclaurin formula.
func (p powerLaw) total(n int64) float64 {
	const summed = 1000
	var sum float64
	for rank := min(n, summed); rank >= 1; rank-- {
		sum += p.weight(float64(rank))
	}
	tail := func(x float64) float64 { return p.area(x) + p.weight(x)*(0.5-p.exponent/(12*x)) }
	if n > summed {
		sum += tail(float64(n)) - tail(summed)
	}
	return sum
}

// pickZipf draws by rejection-inversion (Hörmann and Derflinger, 1996), which is exact and
// needs no table. A point is drawn under the continuous curve and rounded to a rank. The curve
// is convex, so each rank's strip is at least as large as its weight, and the excess is rejected.
func pickZipf(catalog *Catalog, exponent float64, random *rand.Rand) picker {
	law, last := newPowerLaw(exponent), float64(catalog.Len())
	least, most := law.area(1.5)-1, law.area(last+0.5)
	// No strip has more excess than rank 2's, so a point this near its rank needs no further test.
	surelyKept := 2 - law.rankOf(law.area(2.5)-law.weight(2))
	return func(request *Request) {
		for {
			area := least + random.Float64()*(most-least)
			x := law.rankOf(area)
			rank := min(max(math.Floor(x+0.5), 1), last)
			if rank-x <= surelyKept || area >= law.area(rank+0.5)-law.weight(rank) {
				catalog.fill(request, int64(rank))
				return
			}
		}
	}
}

// SteadyRate returns a function that gives the reads per second of each key under the traffic
// that the run opens with, or nil if there is none to tell from. That traffic is the zipf
// workloads that start first, each at the first rate above zero that it states.
func SteadyRate(list []Workload, catalog *Catalog, scale float64) func(rank int64) float64 {
	list = slices.DeleteFunc(slices.Clone(list), func(w Workload) bool {
		return w.Type != Zipf || w.ClosedLoop() || w.openingRate() == 0
	})
	if len(list) == 0 {
		return nil
	}
	first := time.Duration(math.MaxInt64)
	for _, w := range list {
		first = min(first, w.At)
	}
	type source struct {
		law     powerLaw
		topRate float64
	}
	var sources []source
	var total float64
	for _, w := range list {
		if w.At == first {
			law, rate := newPowerLaw(w.Exponent), float64(w.openingRate())*w.scaleBy(scale)
			sources, total = append(sources, source{law, rate / law.total(catalog.Len())}), total+rate
		}
	}
	if catalog.Weighted() {
		return func(rank int64) float64 { return total * catalog.Weight(rank) }
	}
	return func(rank int64) (rate float64) {
		if rank < 1 || rank > catalog.Len() {
			return 0
		}
		for _, s := range sources {
			rate += s.topRate * s.law.weight(float64(rank))
		}
		return rate
	}
}

func (w Workload) openingRate() Rate {
	rate := w.Rate
	for i := 0; rate == 0 && i < len(w.Stages); i++ {
		rate = w.Stages[i].Rate
	}
	return rate
}

// aliasTable draws from any distribution in constant time (Walker 1977, Vose 1991).
// A draw lands evenly on an entry, and either stays or moves to the entry's alias.
type aliasTable []aliasEntry

type aliasEntry struct {
	stay  float32
	alias uint32
}

// newAliasTable needs shares that descend and add up to 1. The entries that have too much
// then come first and those that lack come last, so two cursors do the work of Vose's lists.
func newAliasTable(size int, share func(int) float64) aliasTable {
	table := make(aliasTable, size)
	scaled := func(i int) float64 { return share(i) * float64(size) }
	giver, left := 0, scaled(0)
	for taker := size - 1; taker > giver; taker-- {
		table[taker] = aliasEntry{float32(scaled(taker)), uint32(giver)}
		left -= 1 - scaled(taker)
		// One that has given too much is made up by the next.
		for left < 1 && giver+1 < taker {
			table[giver] = aliasEntry{float32(left), uint32(giver + 1)}
			giver++
			left += scaled(giver) - 1
		}
	}
	table[giver] = aliasEntry{1, uint32(giver)}
	return table
}

func pickByWeight(catalog *Catalog, random *rand.Rand) picker {
	table := catalog.aliases()
	return func(request *Request) {
		i := random.IntN(len(table))
		if random.Float64() >= float64(table[i].stay) {
			i = int(table[i].alias)
		}
		catalog.fill(request, int64(i)+1)
	}
}
