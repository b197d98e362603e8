package engine

import (
	"fmt"
	"io"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/target"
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
	// It returns the phase's time zero on the environment's clock, far enough ahead for all to hear of it.
	Begin(phase Phase, into *results.Recorder) (zero time.Duration)
	// Stop ends the current phase on every follower. It may come while Wait waits. It is also how a warm-up ends.
	Stop(reason string)
	// Wait returns once each follower has ended the phase or is lost. After that nothing more may be absorbed.
	// A follower may go on for a timeout and a stale bound after the load, so give up only on a silent one.
	Wait()
}

// Assignment is what a follower needs of the leader's preflight. It holds no secret.
type Assignment struct {
	Workers int `json:"workers"`
	// ShopAt is for Access.ShopAt. It is empty unless the leader hosts the shop.
	ShopAt string `json:"shop_at,omitempty"`
	// Digest sums up the planned load and the written keys.
	Digest string `json:"digest"`
	// FillerMark begins the value of each fill, if the run makes any. It lets the leader remove a follower's fills.
	FillerMark string `json:"filler_mark,omitempty"`
	// Values has fingerprints of the values that the leader will write, by which a follower knows one under another key.
	Values string `json:"values,omitempty"`
}

// role is a process's part in a phase. The zero role is that of a lone run.
type role struct {
	// workers is set on a leader.
	workers Workers
	// follows is set on a follower, which is told zero on its environment's clock.
	follows bool
	zero    time.Duration
	// skipUntil is when a follower that came late began. What was due before is not sent.
	skipUntil time.Duration
}

// begin returns the phase's time zero on the environment's clock.
func (r role) begin(name Phase, envClock clock.Clock, recorder *results.Recorder) time.Duration {
	switch {
	case r.workers != nil:
		return r.workers.Begin(name, recorder)
	case r.follows:
		return r.zero
	}
	return envClock.Now() + leadIn
}

// Lead prepares a run to be shared among workers, and returns what to tell the followers. It comes before
// Run, which then needs Options.Workers. The environment must have been connected with the share of worker 0.
func Lead(prepared *preflight.PreparedRun) Assignment {
	prepared.Plan.Workers = max(prepared.Env.Share.Of, 1)
	warnOfSharing(prepared)
	assignment := Assignment{Workers: prepared.Plan.Workers, ShopAt: prepared.Env.ShopURL, Digest: prepared.Digest(), Values: prepared.Written.PlannedValues()}
	if prepared.Filler != nil {
		assignment.FillerMark = prepared.Filler.Mark()
	}
	return assignment
}

// stopPollEvery bounds how long a task that passes a stop on takes to notice that it is no longer needed.
const stopPollEvery = 50 * time.Millisecond

// forwardStop passes a stop on to the workers until they have ended. wait waits for that.
func forwardStop(c clock.Clock, stop *run.Stop, workers Workers) (wait func()) {
	ended, forwarding := c.NewEvent(), clock.NewGroup(c)
	forwarding.Go(func() {
		for !ended.Fired() {
			if stop.Event().Wait(stopPollEvery) && !ended.Fired() {
				workers.Stop(stop.Reason().Text)
				return
			}
		}
	})
	return func() {
		workers.Wait()
		ended.Fire()
		forwarding.Wait()
	}
}

// maxClockSkew is far more than a follower's clock may be off the leader's.
const maxClockSkew = time.Second

// Follower sends one worker's share of the reads, and watches the keys that the leader writes.
// It never writes, samples a signal, injects a fault or restores.
type Follower struct{ prepared *preflight.PreparedRun }

// Follow is a follower's preflight. Its share is the environment's, from Access.Share,
// because the browsers are divided on connecting. The leader needs Access.Share too.
func Follow(p *profile.Profile, env *run.Environment, assignment Assignment) (*Follower, error) {
	if share := env.Share; share.Index < 1 || share.Index >= share.Of || share.Of != assignment.Workers {
		return nil, fmt.Errorf("worker %d of %d cannot follow a leader of %d; give each worker its own index, and all the same count", share.Index, share.Of, assignment.Workers)
	}
	prepared, err := preflight.PrepareFollower(p, env, assignment.Digest)
	if err != nil {
		return nil, err
	}
	prepared.Plan.Workers = assignment.Workers
	if err := prepared.Written.UsePlannedValues(assignment.Values); err != nil {
		return nil, err
	}
	if prepared.Filler != nil {
		prepared.Filler.UseMark(assignment.FillerMark)
	}
	// A follower hears of no write, so it knows that a key exists only until the leader could first delete it.
	for _, w := range p.Workloads {
		if w.Writes() && p.Target.Writes[w.Write].Does() == target.Delete {
			for _, id := range w.WrittenIDs(p.Catalog(), p.Seed) {
				prepared.Written.Find([]byte(id)).ExistenceUnknownFrom(w.At - maxClockSkew)
			}
		}
	}
	return &Follower{prepared}, nil
}

// Run sends the follower's share of a phase whose time zero is the given reading of the environment's clock,
// and streams its recording to out. Each phase needs a Stop of its own. If zero has passed, late says
// by how much, and what was due by then is counted as lost. Any other trouble but out's is in the recording.
func (f *Follower) Run(name Phase, zero time.Duration, out io.Writer, stop *run.Stop) (late time.Duration, err error) {
	var prepared *preflight.PreparedRun
	switch name {
	case WarmUp:
		prepared = f.prepared.WarmUp()
	case Load:
		prepared = f.prepared
	}
	if prepared == nil {
		return 0, fmt.Errorf("the profile has no phase %q; give all workers the same profile and image", name)
	}
	p := newPhase(prepared, name, role{follows: true, zero: zero}, out, stop)
	// Catching up in one burst would be a load that nobody asked for, and could fail a sound target.
	late = max(p.clock.Now(), 0)
	if late > leadIn {
		p.role.skipUntil = late
	}
	end, _ := p.run()
	return late, p.recorder.Finish(p.clock.Now(), end)
}
