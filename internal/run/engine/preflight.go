package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/chaos"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// ErrStopped is returned by a preflight that was told to stop.
var ErrStopped = errors.New("stopped before any load was sent")

// Checked is a run that passed preflight. It can be run once.
type Checked struct {
	Plan     results.Plan
	Warnings []string
	// Follower, if set, is given every second of the run after the warm-up. It must not wait.
	Follower func(live.Second)
	Routes   []RouteTrial
	// Findings has a line for each signal, with its kind, first reading and resolution.
	Findings []string

	profile  *profile.Profile
	world    *World
	chaos    *chaos.Plan
	written  *writes.Keys
	repaired []results.Damage
	// firstLooks are timed by the world's clock.
	firstLooks    []results.Look
	personaTrials []personaTrial
	// journal is nil unless Protect was called.
	journal *journal.Journal

	phase Phase
	// crew is nil unless Lead was called.
	crew Crew
	// follows is set on a follower, which is told zero on its world's clock.
	follows bool
	zero    time.Duration
}

// Preflight tries every read route, every signal and every privilege, and
// reads the keys that will be written. It sends no load, write or fault.
func Preflight(p *profile.Profile, world *World, stop *Stop) (*Checked, error) {
	c := &Checked{Plan: p.Plan(), Warnings: p.Warnings(), profile: p, world: world, phase: Load}
	c.Plan.Target, c.Plan.Simulated = world.Description, world.Simulated
	var err error
	world.System.KeyID, world.System.LooksLikeID = p.Catalog().ID, p.LooksLikeID()
	c.chaos, err = chaos.Prepare(p.Chaos, world.System)
	err = errors.Join(problem.Under("chaos", err), c.tryRoutes(), c.trySignals())
	if err == nil {
		c.written = writes.Plan(p, world.writeSystem(), world.Simulated)
		c.written.Remember(world.History)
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

func (c *Checked) warnf(format string, args ...any) {
	c.Warnings = append(c.Warnings, fmt.Sprintf(format, args...))
}

func streamOptions(p *profile.Profile) workloads.Options {
	return workloads.Options{Catalog: p.Catalog(), Duration: p.Duration, Seed: p.Seed, Scale: p.Scale(), Workloads: p.Workloads}
}
