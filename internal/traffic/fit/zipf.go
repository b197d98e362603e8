package fit

import "math"

// Quality says how well a Zipf law describes the reads.
type Quality string

// The qualities of a fit.
const (
	Good    Quality = "good"
	Rough   Quality = "rough"
	NotZipf Quality = "not-zipf"
	TooThin Quality = "too-thin"
)

const (
	steepest = 3.0
	// A fit needs this many reads, and this many keys that were read several times.
	minReads, minKeys, several = 2000, 20, 5
)

// Zipf says how well the exponent fits.
type Zipf struct {
	Quality Quality `json:"quality"`
	// Misfit is the typical relative error in the number of keys that reach each count of reads.
	Misfit float64 `json:"misfit"`
	// TopShare and FittedTopShare are the share of the ten most popular keys, in the log and by the law.
	TopShare       float64 `json:"top_share"`
	FittedTopShare float64 `json:"fitted_top_share"`

	// catalog is the number of keys, unseen ones included, that fits best.
	catalog float64
}

// popularity counts the keys that were read at least so many times.
//
// A line through log count against log rank is biased: ranks come from the same noisy counts, and keys
// that drew no read are missing. These counts need no ranks, and their expectation under a law follows from
// each key's reads being Poisson, so the noise and the unseen keys are in the model as they are in the log.
type popularity struct {
	reads        float64
	levels, keys []float64
}

func fitZipf(ranked []*key) (Zipf, float64) {
	var p popularity
	var top, repeated float64
	for i, k := range ranked {
		p.reads += k.ordinary * float64(k.weight)
		if i < hottest {
			top += k.ordinary
		}
		if k.ordinary >= several {
			repeated++
		}
	}
	if p.reads < 1 {
		return Zipf{Quality: TooThin}, 0
	}
	for level := 1.0; level <= 2*ranked[0].ordinary; level = math.Ceil(level * 1.4) {
		var keys float64
		for _, k := range ranked {
			if k.ordinary < level {
				break
			}
			keys += float64(k.weight)
		}
		p.levels, p.keys = append(p.levels, level), append(p.keys, keys)
	}

	seen := math.Log(p.keys[0])
	bestCatalog := func(exponent float64) float64 {
		return math.Exp(minimize(seen, seen+7, 14, func(size float64) float64 { return p.misfit(exponent, math.Exp(size)) }))
	}
	misfit := func(exponent float64) float64 { return p.misfit(exponent, bestCatalog(exponent)) }
	// Far from the answer the misfit has dips of its own, so a coarse search comes first.
	const step = 0.25
	coarse, least := 0.0, math.Inf(1)
	for exponent := 0.0; exponent <= steepest; exponent += step {
		if m := misfit(exponent); m < least {
			coarse, least = exponent, m
		}
	}
	exponent := math.Round(100*minimize(max(0, coarse-step), min(steepest, coarse+step), 10, misfit)) / 100

	z := Zipf{catalog: bestCatalog(exponent), TopShare: top / p.reads}
	z.Misfit = p.misfit(exponent, z.catalog)
	z.FittedTopShare = harmonic(exponent, min(hottest, z.catalog)) / harmonic(exponent, z.catalog)
	switch head := math.Abs(z.TopShare - z.FittedTopShare); {
	case p.reads < minReads || repeated < minKeys:
		z.Quality = TooThin
	case z.Misfit <= 0.1 && head <= 0.05:
		z.Quality = Good
	case z.Misfit <= 0.25 && head <= 0.15:
		z.Quality = Rough
	default:
		z.Quality = NotZipf
	}
	return z, exponent
}

// eachRank visits the ranks in groups of nearly equal popularity.
func eachRank(exponent, catalog float64, visit func(keys, weight float64)) {
	for done := 0.0; done < catalog; {
		keys := min(max(1, math.Floor(done/12)), catalog-done)
		visit(keys, math.Pow(done+(max(keys, 1)+1)/2, -exponent))
		done += keys
	}
}

func harmonic(exponent, catalog float64) (total float64) {
	eachRank(exponent, catalog, func(keys, weight float64) { total += keys * weight })
	return total
}

func (p popularity) misfit(exponent, catalog float64) float64 {
	scale := p.reads / harmonic(exponent, catalog)
	expected := make([]float64, len(p.levels))
	eachRank(exponent, catalog, func(keys, weight float64) { p.addExpected(expected, keys, scale*weight) })
	var squares, weights float64
	for i, keys := range p.keys {
		// Levels with few keys are noisy; the cap keeps the tail from drowning the rest.
		weight, off := min(keys+1, 400), math.Log((keys+0.5)/(expected[i]+0.5))
		squares, weights = squares+weight*off*off, weights+weight
	}
	return math.Sqrt(squares / weights)
}

// addExpected adds to each level the keys that reach it, of some whose reads are Poisson with the given mean.
func (p popularity) addExpected(expected []float64, keys, mean float64) {
	const nearlyNormal = 30
	count, chance, below := 0.0, math.Exp(-mean), 0.0
	for i, level := range p.levels {
		var reach float64
		if mean > nearlyNormal {
			reach = math.Erfc((math.Sqrt(level-0.25)-math.Sqrt(mean))*math.Sqrt2) / 2
		} else {
			for ; count < level; count++ {
				below += chance
				chance *= mean / (count + 1)
			}
			reach = 1 - below
		}
		if reach < 1e-9 {
			return
		}
		expected[i] += keys * reach
	}
}

// minimize is a golden-section search.
func minimize(low, high float64, steps int, f func(float64) float64) float64 {
	a, b := high-(high-low)/math.Phi, low+(high-low)/math.Phi
	fa, fb := f(a), f(b)
	for range steps {
		if fa <= fb {
			high, b, fb = b, a, fa
			a = high - (high-low)/math.Phi
			fa = f(a)
		} else {
			low, a, fa = a, b, fb
			b = low + (high-low)/math.Phi
			fb = f(b)
		}
	}
	return (low + high) / 2
}
