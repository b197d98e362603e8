package engine

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/chaos"
	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// warmFor is how many seconds in a row the hit ratio must be high enough.
	warmFor  = 3
	warmedUp = "warmed up"
)

// warmUpRun is nil if the profile has no warm-up.
func (c *PreparedRun) warmUpRun() *PreparedRun {
	p := c.profile.WarmUpProfile()
	if p == nil {
		return nil
	}
	warm := &PreparedRun{Plan: p.Plan(), profile: p, env: c.env, chaos: &chaos.Plan{}, written: writes.Plan(p, c.env.WriteSystem(), true), phase: WarmUp, workers: c.workers, follows: c.follows}
	warm.Plan.Signals = slices.DeleteFunc(slices.Clone(c.Plan.Signals), func(s results.Signal) bool { return !p.WatchesLive(s.Name) })
	warm.Plan.Workers = c.Plan.Workers
	return warm
}

// warmUp sends the profile's warm-up, if it has one, as a run whose recording is
// thrown away. If the cache does not get warm, it stops the real run before that begins.
func (c *PreparedRun) warmUp(stop *Stop, progress func(report.Progress)) *results.WarmUp {
	warm := c.warmUpRun()
	if warm == nil {
		return nil
	}
	own, goal := NewStop(c.env.Clock), c.profile.WarmUp.UntilHitRatio
	var outcome results.WarmUp
	streak := 0
	r := warm.newRun(io.Discard, own, func(view report.Progress) {
		view.WarmingUp = true
		if progress != nil {
			progress(view)
		}
	})
	r.monitor.eachSecond = func(meter *live.Meter) {
		figure := meter.Measure("hit_ratio", 0, live.Scope{})
		if !figure.Known || own.fired() {
			return
		}
		outcome.HitRatio = &figure.Value
		streak++
		if goal == nil || figure.Value < goal.Value {
			streak = 0
		}
		if streak == warmFor {
			own.Fire(warmedUp)
		}
	}
	relay := clock.NewGroup(r.clock)
	relay.Go(func() {
		for !own.event.Wait(50 * time.Millisecond) {
			if stop.fired() {
				own.Fire(stop.why())
			}
		}
	})
	outcome.Lasted = r.execute().At
	own.Fire("")
	relay.Wait()

	switch {
	case own.why() == warmedUp:
	case own.why() != "":
		stop.fire(stopReason{own.why() + ", during the warm-up", own.pastLimit()})
	case goal != nil && outcome.HitRatio == nil:
		stop.Fire("the warm-up measured no hit ratio")
	case goal != nil:
		stop.Fire(fmt.Sprintf("the warm-up's hit ratio did not stay at %s within %s; it ended at %s", goal, units.Duration(outcome.Lasted), units.Percent(*outcome.HitRatio)))
	}
	return &outcome
}
