package engine

import (
	"fmt"
	"io"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// warmSeconds is how many seconds in a row the hit ratio must be high enough.
	warmSeconds = 3
	// warmedUp is the reason with which a warm-up stops itself when it has reached its goal.
	warmedUp = "warmed up"
)

// warmUp sends the profile's warm-up, if it has one, as a phase whose recording is
// thrown away. If the cache does not get warm, it stops the run before the load begins.
func warmUp(prepared *preflight.PreparedRun, role role, stop *run.Stop, options Options) *results.WarmUp {
	warm := prepared.WarmUp()
	if warm == nil {
		return nil
	}
	stopWarmUp, goal := run.NewStop(prepared.Env.Clock), prepared.Profile.WarmUp.UntilHitRatio
	var outcome results.WarmUp
	streak := 0
	p := newPhase(warm, WarmUp, role, io.Discard, stopWarmUp)
	p.monitor.onProgress = func(now live.Progress) {
		now.WarmingUp = true
		if options.Progress != nil {
			options.Progress(now)
		}
	}
	p.monitor.onFailed = options.Failed
	p.monitor.onMeter = func(meter *live.Meter) {
		hitRatio := meter.Value(metric.HitRatio)
		if hitRatio == nil || stopWarmUp.Fired() {
			return
		}
		outcome.HitRatio = hitRatio
		streak++
		if goal == nil || *hitRatio < goal.Value {
			streak = 0
		}
		if streak == warmSeconds {
			stopWarmUp.Fire(warmedUp)
		}
	}
	forwarding := clock.NewGroup(p.clock)
	forwarding.Go(func() {
		for !stopWarmUp.Event().Wait(stopPollEvery) {
			if stop.Fired() {
				stopWarmUp.Fire(stop.Reason().Text)
			}
		}
	})
	end, _ := p.run()
	outcome.Lasted = end.At
	stopWarmUp.Fire("")
	forwarding.Wait()

	switch reason := stopWarmUp.Reason(); {
	case reason.Text == warmedUp:
	case reason.Text != "":
		reason.Text += ", during the warm-up"
		stop.FireFor(reason)
	case goal != nil && outcome.HitRatio == nil:
		stop.Fire("the warm-up measured no hit ratio")
	case goal != nil:
		stop.Fire(fmt.Sprintf("the warm-up's hit ratio did not stay at %s within %s; it ended at %s", goal, units.Duration(outcome.Lasted), units.Percent(*outcome.HitRatio)))
	}
	return &outcome
}
