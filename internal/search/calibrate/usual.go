package calibrate

import (
	"math"
	"slices"
)

// usual is how long a kind of read takes when it does not wait. It has no fixed shape, since a miss may fill one entry or several.
type usual struct {
	// time is the median.
	time, mean float64
	// surprises has the negative logarithm of the density, in even steps from first on.
	surprises   []float64
	first, step float64
	// most is the surprise of any time that is far off, so that a stall counts no more than any slow read.
	most float64
}

// newUsual smooths the times with a Cauchy kernel, whose long tails allow for the noise of a busy moment.
func newUsual(times []float64) usual {
	const kernels, steps, minWidth, microsecond, rarest = 32, 2048, 0.08, 1e-6, 200
	slices.Sort(times)
	u := usual{time: quantile(times, 0.5), mean: summarize(times).mean, surprises: make([]float64, steps)}
	spread := (quantile(times, 0.75) - quantile(times, 0.25)) / 2
	longest := max(quantile(times, 0.98), microsecond)
	u.first, u.step = -longest, 4*longest/steps
	peak := 0.0
	for k := range kernels {
		centre := quantile(times, (float64(k)+0.5)/kernels)
		width := max(minWidth*centre, spread/5, u.step)
		for i := range u.surprises {
			off := (u.first + float64(i)*u.step - centre) / width
			u.surprises[i] += 1 / (width * (1 + off*off))
			peak = max(peak, u.surprises[i])
		}
	}
	u.most = math.Log(rarest)
	for i, density := range u.surprises {
		u.surprises[i] = min(math.Log(peak/density), u.most)
	}
	return u
}

func (u usual) surprise(took float64) float64 {
	at := math.Round((took - u.first) / u.step)
	if at < 0 || at >= float64(len(u.surprises)) {
		return u.most
	}
	return u.surprises[int(at)]
}
