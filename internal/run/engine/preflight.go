package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/chaos"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// ErrStopped is returned by a preflight that was told to stop.
var ErrStopped = errors.New("stopped before any load was sent")

// PreparedRun is a run that passed preflight. It can be run once.
type PreparedRun struct {
	Plan     results.Plan
	Warnings []string
	// EachSecond, if set, is given every second of the run after the warm-up. It must not wait.
	EachSecond func(live.Second)
	Routes     []RouteProbe
	// SignalReadings has a line for each signal, with its kind, first reading and resolution.
	SignalReadings []string

	profile  *profile.Profile
	env      *run.Environment
	chaos    *chaos.Plan
	written  *writes.Keys
	repaired []results.Damage
	// firstLooks are timed by the world's clock.
	firstLooks    []results.Look
	personaTrials []personaTrial
	// journal is nil unless Protect was called.
	journal *journal.Journal

	phase Phase
	// workers is nil unless Lead was called.
	workers Workers
	// follows is set on a follower, which is told zero on its world's clock.
	follows bool
	zero    time.Duration
}

// Preflight tries every read route, every signal and every privilege, and
// reads the keys that will be written. It sends no load, write or fault.
func Preflight(p *profile.Profile, env *run.Environment, stop *Stop) (*PreparedRun, error) {
	c := &PreparedRun{Plan: p.Plan(), Warnings: p.Warnings(), profile: p, env: env, phase: Load}
	c.Plan.Target, c.Plan.Simulated = env.Description, env.Simulated
	var err error
	env.System.KeyID, env.System.LooksLikeID = p.Catalog().ID, p.LooksLikeID()
	c.chaos, err = chaos.Prepare(p.Chaos, env.System)
	err = errors.Join(problem.Under("chaos", err), c.tryRoutes(), c.trySignals())
	if err == nil {
		c.written = writes.Plan(p, env.WriteSystem(), env.Simulated)
		c.written.Remember(env.History)
		err = c.written.ReadOriginals(stop.event)
	}
	switch {
	case stop.fired():
		return nil, ErrStopped
	case err != nil:
		return nil, p.Locate(err)
	}
	c.Warnings = append(c.Warnings, c.written.Warnings...)
	c.tryLayers()
	return c, nil
}

func (c *PreparedRun) warnf(format string, args ...any) {
	c.Warnings = append(c.Warnings, fmt.Sprintf(format, args...))
}

func streamOptions(p *profile.Profile) workloads.Options {
	return workloads.Options{Catalog: p.Catalog(), Duration: p.Duration, Seed: p.Seed, Scale: p.Scale(), Workloads: p.Workloads}
}
