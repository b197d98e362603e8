package main

import (
	"errors"
	"time"
)

// invalidatorBacklog changes 2,500 prices a second for 20 s, and watches the lag until the run ends.
func invalidatorBacklog(s *sheet, r *rig) (failed error) {
	const changes, length = 50_000, 20 * time.Second
	r.clock.Go(func() {
		for n := range int64(changes) {
			r.until(length / changes * time.Duration(n))
			r.clock.Go(func() {
				if _, err := r.Shop.SetPrice(r.profile.Catalog().ID(n+1), 3900); err != nil && failed == nil {
					failed = err
				}
			})
		}
	})
	var worst, lag time.Duration
	for ; r.clock.Now() < r.profile.Duration; r.clock.Sleep(10 * time.Millisecond) {
		lag = r.Shop.Counters().Stream.Lag
		worst = max(worst, lag)
	}
	if lag > 0 {
		return errors.New("the invalidator did not catch up")
	}
	s.add("How far behind 50,000 changes in 20 s leave an invalidator of 1,000/s", worst.Seconds(), between("30 s", seconds, 29, 31))
	return failed
}
