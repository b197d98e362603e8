package shop

import (
	"sync"

	"github.com/cachedrill/cachedrill/internal/base/clock"
)

// singleFlight lets the readers of a key on one server share one fill, so a hot
// key's expiry costs a query for each server instead of one for each reader.
// They share its failure too, and then its retry.
func singleFlight(e *entrySteps) {
	var own flights
	fill := e.fill
	e.fill = func(m miss) (Answer, error) { return own.share(e.shop.clock, m, fill) }
}

// flights are the fills under way. The zero value has none.
type flights struct {
	mu    sync.Mutex
	aloft map[flightKey]*flight
}

// flightKey is what two fills must agree on to be one: a reader that was sent
// to the primary, or holds a newer lease, must not be handed an older answer.
type flightKey struct {
	key   string
	from  Role
	lease Token
}

type flight struct {
	done   clock.Event
	answer Answer
	err    error
}

// share runs fill, or waits for the same one that another reader began.
func (all *flights) share(c clock.Clock, m miss, fill func(miss) (Answer, error)) (Answer, error) {
	plan := flightKey{m.key, m.from, m.lease}
	all.mu.Lock()
	f, joined := all.aloft[plan]
	if !joined {
		if all.aloft == nil {
			all.aloft = map[flightKey]*flight{}
		}
		f = &flight{done: c.NewEvent()}
		all.aloft[plan] = f
	}
	all.mu.Unlock()

	if joined {
		f.done.Wait(clock.Forever) // The fill has timeouts of its own.
		return f.answer, f.err
	}
	f.answer, f.err = fill(m)
	all.mu.Lock()
	delete(all.aloft, plan)
	all.mu.Unlock()
	f.done.Fire()
	return f.answer, f.err
}
