package engine

import (
	"errors"
	"io"
	"slices"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// This file has the former entry points, for the callers that have not yet moved to package preflight and Run.

type (
	Stop       = run.Stop
	RouteProbe = target.Probe
)

var NewStop, ErrStopped = run.NewStop, preflight.ErrStopped

type PreparedRun struct {
	*preflight.PreparedRun
	Options
	Routes   []RouteProbe
	repaired []results.Damage
}

func Preflight(p *profile.Profile, env *run.Environment, stop *Stop) (*PreparedRun, error) {
	prepared, err := preflight.Prepare(p, env, stop)
	if err != nil {
		return nil, err
	}
	c := &PreparedRun{PreparedRun: prepared}
	if !prepared.RoutesAnswered() {
		c.Routes = []RouteProbe{{Reply: target.Reply{Fate: results.Failed}}}
	}
	return c, nil
}

func (c *PreparedRun) Run(out io.Writer, stop *Stop, progress func(live.Progress)) (run.Leftovers, error) {
	c.Progress = progress
	outcome, err := Run(c.PreparedRun, out, stop, c.Options)
	c.repaired = outcome.Repaired
	return outcome.Leftovers, err
}

func (c *PreparedRun) Lead(workers Workers) Assignment {
	c.Workers = workers
	return Lead(c.PreparedRun)
}

func (c *PreparedRun) Damage() error {
	if len(c.repaired) == 0 {
		return nil
	}
	return errors.New(report.DescribeRepair(c.repaired[0]))
}

func (c *PreparedRun) Protect(j *journal.Journal, track func(pid int, ended bool)) {
	c.Journal = j
	if runner := c.Env.System.Commands; runner != nil {
		runner.Track = track
	}
}

func (c *PreparedRun) UseWatchdog(w fault.Watchdog) { c.Watchdog = w }

func ReachesPastShop(p *profile.Profile) bool {
	return p.Shop != nil && slices.ContainsFunc(p.Chaos, func(step fault.Step) bool { return len(step.Undo) > 0 })
}
