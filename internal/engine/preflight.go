package engine

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cachedrill/cachedrill/chaos"
	"github.com/cachedrill/cachedrill/internal/clock"
	"github.com/cachedrill/cachedrill/internal/problem"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/profiles"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// ErrStopped is returned by a preflight that was told to stop.
var ErrStopped = errors.New("stopped before any load was sent")

// Checked is a run that passed preflight. It can be run once.
type Checked struct {
	Plan     results.Plan
	Warnings []string

	profile *profiles.Profile
	world   *World
	chaos   *chaos.Plan
	written *writtenKeys
}

// Preflight tries every read route in use, every signal and every privilege, and
// reads the keys that will be written. It sends no load, write or fault.
func Preflight(p *profiles.Profile, world *World, stop *Stop) (*Checked, error) {
	c := &Checked{Plan: p.Plan(), Warnings: p.Warnings(), profile: p, world: world}
	c.Plan.Target, c.Plan.Simulated = world.Description, world.Simulated
	var err error
	c.chaos, err = chaos.Prepare(p.Chaos, world.System)
	err = errors.Join(problem.Under("chaos", err), c.tryRoutes(), c.trySignals())
	if err == nil {
		c.written = newWrittenKeys(p, world.Simulated)
		err = c.readOriginals(stop)
	}
	switch {
	case stop.fired():
		return nil, ErrStopped
	case err != nil:
		return nil, p.Locate(err)
	}
	return c, nil
}

func (c *Checked) warnf(format string, args ...any) {
	c.Warnings = append(c.Warnings, fmt.Sprintf(format, args...))
}

// tryRoutes sends one read on each route that a workload uses, for a key of that workload.
func (c *Checked) tryRoutes() error {
	var problems problem.List
	p := c.profile
	for index, name := range p.Target.ReadNames() {
		request, used := c.sampleRequest(name)
		if !used {
			continue
		}
		request.Route = index
		var reply target.Reply
		c.world.Target.Do(&request, &reply)
		problems.Add("target.reads."+name, c.checkReply(name, &request, &reply))
	}
	return problems.Err()
}

// sampleRequest prefers a key that exists, since only that shows the route's fields.
func (c *Checked) sampleRequest(route string) (request target.Request, found bool) {
	for _, w := range c.profile.Workloads {
		var first workloads.Request
		if w.Read != route || found && !request.Absent || !w.Stream(streamOptions(c.profile)).Next(&first) {
			continue
		}
		request, found = target.Request{ID: first.ID, Rank: first.Rank, Absent: w.AsksForAbsent()}, true
	}
	return request, found
}

func (c *Checked) checkReply(route string, request *target.Request, reply *target.Reply) error {
	read := c.profile.Target.Reads[route]
	switch {
	case reply.Unsent:
		return fmt.Errorf("the target cannot be reached: %s; check the url, and that the service is up", reply.Problem())
	case reply.Fate != results.Answered:
		// A target that is failing already is a finding for the run, not a mistake in the profile.
		c.warnf("preflight read %q on the route %s and got: %s", request.ID, route, reply.Problem())
	case request.Absent || reply.Degraded:
	case read.Value != nil && !reply.HasValue:
		c.warnf("the route %s found no value at %s in the reply for %q", route, read.Value, request.ID)
	case read.Version != nil && !reply.Version.Known:
		c.warnf("the route %s found no whole number at %s in the reply for %q", route, read.Version, request.ID)
	}
	return nil
}

// trySignals refuses a signal that a bound depends on, and leaves out any other that cannot be read.
func (c *Checked) trySignals() error {
	var problems problem.List
	c.Plan.Signals = slices.DeleteFunc(c.Plan.Signals, func(signal results.Signal) bool {
		_, err := c.world.Signals[signal.Name].Read()
		_, declared := c.profile.Signals[signal.Name]
		switch {
		case err == nil:
		case declared:
			problems.Addf("signals."+signal.Name, "it cannot be read: %v; check the address and the series", err)
		case c.profile.Bounds(signal.Name):
			problems.Addf("database", "%s cannot be read: %v", signal.Name, err)
		default:
			c.warnf("%s is not recorded: %v", signal.Name, err)
		}
		return err != nil
	})
	return problems.Err()
}

// housekeepingRate throttles preflight, closing and restoring requests to a small share of the load.
func housekeepingRate(p *profiles.Profile) int { return int(min(max(200, p.PeakRate()/10), 5000)) }

// eachThrottled calls do for every item, a few at a time and at the housekeeping rate.
func eachThrottled[T any](c clock.Clock, p *profiles.Profile, items []T, do func(item T, take func())) {
	const mostAtOnce = 8
	throttle, group := clock.NewThrottle(c, housekeepingRate(p)), clock.NewGroup(c)
	tasks := min(mostAtOnce, len(items), p.Target.MaxInFlight)
	for first := range tasks {
		group.Go(func() {
			for i := first; i < len(items); i += tasks {
				do(items[i], func() { throttle.Take() })
			}
		})
	}
	group.Wait()
}

func streamOptions(p *profiles.Profile) workloads.Options {
	return workloads.Options{Catalog: p.Catalog(), Duration: p.Duration, Seed: p.Seed, Scale: p.Scale(), Workloads: p.Workloads}
}
