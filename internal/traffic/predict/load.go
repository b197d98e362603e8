package predict

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/workloads"
)

// Load is traffic that holds still: each workload's Rate is what it sends, scale included.
type Load []workloads.Workload

// Rate is the reads per second of all workloads.
func (l Load) Rate() (rate float64) {
	for _, w := range l {
		rate += float64(w.Rate)
	}
	return rate
}

// Covers reports whether predictions count the workload. A scan or a replay has no
// steady state, and only the target decides the rate of a closed loop.
func Covers(w workloads.Workload) bool {
	return !w.Writes() && !w.ClosedLoop() && w.Type != workloads.Scan && w.Type != workloads.Replay
}

// Loads returns the traffic when the first zipf workload starts and, if it
// differs, at the peak. It returns nothing if no zipf workload has a rate.
func Loads(list []workloads.Workload, catalog *workloads.Catalog, duration time.Duration, scale float64) []Load {
	var timed []timedWorkload
	start := duration
	for _, w := range list {
		if Covers(w) {
			from, to := w.Span(catalog, duration, scale)
			timed = append(timed, timedWorkload{w, from, to})
			if w.Type == workloads.Zipf && firstRate(w) > 0 {
				start = min(start, from)
			}
		}
	}
	if start == duration {
		return nil
	}
	freeze := func(rate func(timedWorkload) workloads.Rate) (load Load) {
		for _, w := range timed {
			if r := rate(w) * workloads.Rate(scale); r > 0 {
				w.At, w.For, w.Stages, w.Rate = 0, 0, nil, r
				load = append(load, w.Workload)
			}
		}
		return load
	}
	opening := freeze(func(w timedWorkload) workloads.Rate {
		// A catalog that ramps up from nothing stands for the traffic that it ramps to.
		if w.Type == workloads.Zipf && w.from == start {
			return firstRate(w.Workload)
		}
		return w.rateAt(start)
	})
	peak := opening
	for _, w := range timed {
		for _, at := range w.corners() {
			// The margin keeps rounding from making a second load of the same one.
			if load := freeze(func(w timedWorkload) workloads.Rate { return w.rateAt(at) }); load.Rate() > peak.Rate()*(1+1e-6) {
				peak = load
			}
		}
	}
	if peak.Rate() == opening.Rate() {
		return []Load{opening}
	}
	return []Load{opening, peak}
}

func firstRate(w workloads.Workload) workloads.Rate {
	if i := slices.IndexFunc(w.Stages, func(s workloads.Stage) bool { return s.Rate > 0 }); w.Rate == 0 && i >= 0 {
		return w.Stages[i].Rate
	}
	return w.Rate
}

type timedWorkload struct {
	workloads.Workload
	from, to time.Duration
}

func (w timedWorkload) rateAt(at time.Duration) workloads.Rate {
	if at < w.from || at >= w.to {
		return 0
	}
	rate, into := w.Rate, at-w.from
	for _, stage := range w.Stages {
		if into < stage.Over {
			return rate + (stage.Rate-rate)*workloads.Rate(float64(into)/float64(stage.Over))
		}
		rate, into = stage.Rate, into-stage.Over
	}
	return rate
}

// corners are the moments on either side of each bend in the rate. A sum of ramps peaks at one of them.
func (w timedWorkload) corners() []time.Duration {
	corners, at := []time.Duration{w.from, w.to - 1}, w.from
	for _, stage := range w.Stages {
		at += min(stage.Over, w.to-at)
		corners = append(corners, at, at-1)
	}
	return corners
}
