package engine

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/results"
)

// Phase is a part of a run that has its own time zero and its own recording.
type Phase string

// The phases, in their order. A profile without a warm-up has only the second.
const (
	WarmUp Phase = "warm-up"
	Load   Phase = "load"
)

// Workers is the followers, as the leader sees them. For each phase the leader calls Begin, then
// Wait, and Stop if the phase ends early. Load is begun even if the run has already been stopped.
type Workers interface {
	// Begin has every follower run the phase, and their recordings absorbed into the recorder.
	// It returns the phase's time zero on the world's clock, far enough ahead for all to hear of it.
	Begin(phase Phase, into *results.Recorder) (zero time.Duration)
	// Stop ends the current phase on every follower. It may come while Wait waits. It is also how a warm-up ends.
	Stop(reason string)
	// Wait returns once each follower has ended the phase or is lost. After that nothing more may be absorbed.
	// A follower may go on for a timeout and a stale bound after the load, so give up only on a silent one.
	Wait()
}

// Lead makes this the leader of a run on many workers, and returns what to tell the others.
// It comes before Run, and the world must have been connected with the share of worker 0.
func (c *PreparedRun) Lead(crew Workers) Assignment {
	c.workers, c.Plan.Workers = crew, max(c.env.Share.Of, 1)
	c.warnOfSharing()
	return Assignment{Workers: c.Plan.Workers, ShopAt: c.env.ShopURL, Digest: c.digest(), FillerMark: c.fillerMark()}
}

// begin returns time zero on the world's clock.
func (r *execution) begin() time.Duration {
	switch {
	case r.workers != nil:
		return r.workers.Begin(r.phase, r.recorder)
	case r.follows:
		return r.zero
	}
	return r.env.Clock.Now() + leadIn
}

// escort passes a stop on to the crew, until the result has been called and has waited for the crew to end.
func (r *execution) escort() (wait func()) {
	if r.workers == nil {
		return func() {}
	}
	ended, relay := r.clock.NewEvent(), clock.NewGroup(r.clock)
	relay.Go(func() {
		for !ended.Fired() {
			if r.stop.event.Wait(longestNap) && !ended.Fired() {
				r.workers.Stop(r.stop.why())
				return
			}
		}
	})
	return func() {
		r.workers.Wait()
		ended.Fire()
		relay.Wait()
	}
}
