package fault

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

const (
	// useEvery is the pause between two searches for a sign of the application. The first sign ends them.
	useEvery = time.Second
	// useLead is how long before its step they start.
	useLead = 3 * time.Second
	// useWait bounds the last one.
	useWait = 5 * time.Second
)

// usedFault acts on something that the application may not use at all, and then tests nothing.
type usedFault interface {
	// use looks for a sign of the application, since it first looked. It is called from a task of its own, at any time in the run,
	// and returns an unusedError if there is none. A note is a weaker sign, which will do if no better one comes.
	use(inForce bool) (note string, err error)
}

// unusedError says that there is no sign of the application, as opposed to a search that got no answer.
type unusedError struct{ error }

func unused(format string, args ...any) error { return unusedError{fmt.Errorf(format, args...)} }

// useSearch looks for the application throughout a run. The fault's own span is not enough: a dead
// server can tell nothing, and a quiet application may come only before or after.
type useSearch struct {
	poller
	fault   usedFault
	inForce atomic.Bool
	// stepOver fires when the step has run its course, and done when the outcome is in note and err.
	stepOver, done clock.Event
	abandon        atomic.Bool
	note           string
	err            error
}

// searchForUse returns nil if there is nothing to search for.
func (r *stepRun) searchForUse() *useSearch {
	used, mayBeUnused := r.fault.(usedFault)
	if !mayBeUnused || !r.underLoad {
		return nil
	}
	s := &useSearch{poller: poller{clock: r.clock, stop: r.stop, every: useEvery / 4}, fault: used, stepOver: r.clock.NewEvent(), done: r.clock.NewEvent()}
	from := r.At - useLead
	r.clock.Go(func() { s.run(from, r.end) })
	return s
}

func (s *useSearch) run(from, end time.Duration) {
	defer s.done.Fire()
	defer s.awaitAbandoned()
	for last, answered := false, false; ; {
		deadline := s.clock.Now() + useWait
		var note string
		err := s.probeOnce(func() time.Duration { return deadline }, func() (err error) {
			note, err = s.fault.use(s.inForce.Load())
			return err
		})
		// The latest answer counts. A search without one does not undo it.
		switch {
		case err == nil:
			s.note, s.err, answered = note, nil, true
		case errors.As(err, new(unusedError)):
			s.err, answered = err, true
		case !answered:
			s.err = err
		}
		if last || s.err == nil && s.note == "" {
			return
		}
		last = !s.rest(max(from-s.clock.Now(), useEvery), func() time.Duration { return s.due(end) })
		if s.abandon.Load() || s.stop.Fired() {
			return
		}
	}
}

// due is the end of the load, or of the step if that is later.
func (s *useSearch) due(end time.Duration) time.Duration {
	switch {
	case s.abandon.Load():
		return 0
	case s.stepOver.Fired():
		return end
	default:
		return clock.Forever
	}
}

func (r *stepRun) setInForce(inForce bool) {
	if r.search != nil {
		r.search.inForce.Store(inForce)
	}
	if n, isNetwork := r.fault.(*network); isNetwork && inForce {
		n.load.setSpan(r.clock.Now(), clock.Forever)
	} else if isNetwork {
		n.load.setSpan(r.state.Began, r.clock.Now())
	}
}

// settleUse takes back the confirmation of a fault that met no application. It may wait for the end of the load.
func (r *stepRun) settleUse() {
	s := r.search
	if s == nil {
		return
	}
	s.abandon.Store(!r.state.Confirmed)
	s.stepOver.Fire()
	s.done.Wait(clock.Forever)
	switch {
	case !r.state.Confirmed || r.stop.Fired() || s.err == nil && s.note == "":
		return
	case s.err == nil:
		r.state.Measured += "; " + s.note
	case errors.As(s.err, new(unusedError)):
		r.state.Confirmed, r.state.ConfirmedAt = false, 0
		r.addProblem("%v", s.err)
	default:
		r.state.Confirmed, r.state.ConfirmedAt = false, 0
		r.addProblem("cannot tell whether the application uses what it acts on: %v", s.err)
	}
	r.record(r.state)
}

// shardUse is the use of a fault on some of a cache's shards. One that is used is enough.
type shardUse struct {
	// cache is nil if it cannot tell.
	cache   control.CacheUse
	among   []int
	pattern string
	// early is set if preflight already found the application there.
	early bool
}

// newShardUse takes the first look, so that preflight's own reads through the application count.
func newShardUse(system control.System, shards []int) shardUse {
	u := shardUse{among: shards, pattern: system.CacheKey.Pattern()}
	u.cache, _ = system.Cache.(control.CacheUse)
	_, err := u.use(false)
	u.early = err == nil
	return u
}

func (u *shardUse) use(bool) (string, error) { //nolint:unparam // usedFault asks for a note
	if u.cache == nil || u.early {
		return "", nil
	}
	var failure error
	for _, shard := range u.among {
		switch used, err := u.cache.InUse(shard, u.pattern); {
		case used:
			return "", nil
		case err != nil:
			failure = fmt.Errorf("cannot look at shard %d: %w", shard, err)
		}
	}
	if failure != nil {
		return "", failure
	}
	return "", unused("%s held none of the workload's entries and got no lookup from the application; "+
		"check cache.url and cache.key, or pick the shard of a key that is read with shard_of", shardsText(u.among))
}
