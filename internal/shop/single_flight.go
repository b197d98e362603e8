package shop

import (
	"sync"

	"github.com/cachedrill/cachedrill/internal/clock"
)

type flight struct {
	landed clock.Event
	answer Answer
	err    error
}

// singleFlight lets the readers of a key on one server share one fill, so a hot
// key's expiry costs a query for each server instead of one for each reader.
// They share its failure too, and then its retry.
func singleFlight(s *server) {
	var mu sync.Mutex
	flights := map[string]*flight{}
	fill := s.fill
	s.fill = func(m miss) (Answer, error) {
		mu.Lock()
		f, joined := flights[m.key]
		if !joined {
			f = &flight{landed: s.shop.clock.NewEvent()}
			flights[m.key] = f
		}
		mu.Unlock()

		if joined {
			f.landed.Wait(clock.Forever) // The fill has timeouts of its own.
			return f.answer, f.err
		}
		f.answer, f.err = fill(m)
		mu.Lock()
		delete(flights, m.key)
		mu.Unlock()
		f.landed.Fire()
		return f.answer, f.err
	}
}
