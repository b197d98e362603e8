package engine

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/clock"
	"github.com/cachedrill/cachedrill/internal/profiles"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// Housekeeping, unlike load, is tried again: its aim is the answer, not the measurement.
const (
	housekeepingTries        = 3
	housekeepingPause        = 200 * time.Millisecond
	leastHousekeepingRate    = 200
	greatestHousekeepingRate = 5000
	// hopelessAfter writes in a row without any reply, the target is taken to be gone.
	// Waiting out the timeouts of a thousand more keys would only delay saying so.
	hopelessAfter = 20
)

// housekeepingRate throttles preflight, closing and restoring requests to a small share of the load.
func housekeepingRate(p *profiles.Profile) int {
	return int(min(max(leastHousekeepingRate, p.PeakRate()/10), greatestHousekeepingRate))
}

// housekeeper sends the requests that come before and after the load.
type housekeeper struct {
	world        *World
	rate, atOnce int
	unanswered   atomic.Int64
}

func (c *Checked) housekeeper() *housekeeper {
	return &housekeeper{world: c.world, rate: housekeepingRate(c.profile), atOnce: min(8, c.profile.Target.MaxInFlight)}
}

// each calls do for every index below count, a few at a time. do calls take before each request.
func (h *housekeeper) each(count int, do func(index int, take func())) {
	throttle, group := clock.NewThrottle(h.world.Clock, h.rate), clock.NewGroup(h.world.Clock)
	for first := range min(h.atOnce, count) {
		group.Go(func() {
			for i := first; i < count; i += h.atOnce {
				do(i, func() { throttle.Take() })
			}
		})
	}
	group.Wait()
}

// insist sends a request until it is answered, with a value or an allowed "not found" if it is a read, or the tries run out.
func (h *housekeeper) insist(request *target.Request, reply *target.Reply, take func()) bool {
	for try := range housekeepingTries {
		h.world.Clock.Sleep(time.Duration(try) * housekeepingPause)
		take()
		if h.world.Target.Do(request, reply); reply.Fate == results.Answered && (request.Write || reply.HasValue || request.Absent && reply.NotFound()) {
			return true
		}
	}
	return false
}

func (h *housekeeper) write(request *target.Request, take func()) (status int, err error) {
	if h.unanswered.Load() >= hopelessAfter {
		return 0, errors.New("not tried, since the target had stopped answering")
	}
	request.Write = true
	var reply target.Reply
	done := h.insist(request, &reply, take)
	if h.unanswered.Add(1); reply.Status != 0 || done {
		h.unanswered.Store(0)
	}
	if done {
		return reply.Status, nil
	}
	return reply.Status, errors.New(reply.Problem())
}
