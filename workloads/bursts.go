package workloads

import "time"

// Bursts is Poisson, except that the requests of each second's first fifth come eight times as fast. A second has
// no more requests than otherwise, yet for a moment many are in flight, which shows how many a target handles at once.
const Bursts Arrivals = "bursts"

const (
	burstShare   = time.Second / 5
	burstSpeedUp = 8
)

// inBursts moves requests only earlier within their second, so they stay in order and within the workload's span.
func inBursts(pace pacer, from time.Duration) pacer {
	return func() (time.Duration, bool) {
		due, more := pace()
		into := (due - from) % time.Second
		if into < burstShare {
			due -= into - into/burstSpeedUp
		}
		return due, more
	}
}
