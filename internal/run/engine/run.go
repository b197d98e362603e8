// Package engine keeps the schedule and records what happens.
// It uses only clock.Clock, so it runs in virtual time too.
package engine

import (
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/secrets"
	"github.com/cachedrill/cachedrill/internal/report"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// execution is the state that the tasks of one run share.
type execution struct {
	*PreparedRun
	// clock reads zero when the load starts.
	clock    clock.Clock
	recorder *results.Recorder
	stop     *Stop
	stalls   *stallWatch
	flight   *flight
	closer   *closer
	looker   *looker
	monitor  *monitor
	// lanes has one entry for each workload.
	lanes  []*lane
	writes atomic.Int64
	// missedUntil is when a follower that came late began. What was due before is not sent.
	missedUntil time.Duration
}

// Run sends the load, applies the chaos, puts everything back and streams the
// recording to out. progress, if set, is called once a second. The error is
// out's: everything else that can go wrong is in the recording.
func (c *PreparedRun) Run(out io.Writer, stop *Stop, progress func(report.Progress)) (run.Leftovers, error) {
	c.journalFiller(stop)
	if reason := c.written.WriteCanaries(stop.event); reason != "" {
		stop.Fire(reason)
	}
	c.Plan.WarmUp = c.warmUp(stop, progress)
	if !c.env.Simulated {
		c.Plan.Started = time.Now().UTC()
	}
	r := c.newRun(out, stop, progress)
	if c.Plan.Workers == 0 {
		r.flush(0) // or a run that is killed in its first second would leave nothing to judge
	}
	end := r.execute()
	end.NotUndone = r.removeFiller()
	return run.Leftovers{Faults: append(r.monitor.notUndone(), end.NotUndone...), Keys: end.Unrestored}, r.recorder.Finish(r.clock.Now(), end)
}

func (r *execution) execute() results.End {
	finished := r.clock.NewEvent()
	background, faults := clock.NewGroup(r.clock), clock.NewGroup(r.clock)
	background.Go(func() { r.stalls.watch(finished) })
	background.Go(func() { r.monitor.watch(finished) })
	r.ready(background)
	for _, signal := range r.Plan.Signals {
		background.Go(func() { r.sample(signal) })
	}
	faults.Go(func() { r.chaos.Run(r.clock, r.Plan.Duration, r.stop.event, r.monitor.recordStep) })
	waitForCrew := r.escort()
	endGuard := r.written.Guard(r.clock, func(w workloads.Workload) *workloads.Stream { return w.Stream(streamOptions(r.profile)) }, r.stop.Fire)

	end := results.End{At: r.sendLoad()}
	r.flight.wait()
	end.ClosingReads = r.closer.wait()
	r.looker.pending.Wait()
	faults.Wait()
	waitForCrew() // or a follower would take a restored value for a stale one
	endGuard()
	end.Stopped, end.PastLimit = r.stop.why(), r.stop.pastLimit()
	if client, connects := r.env.Target.(interface{ FreeFiles() }); connects {
		client.FreeFiles()
	}
	r.written.Audit(r.clock, r.recorder, r.stop.event)
	r.restore(&end)

	finished.Fire()
	background.Wait()
	return end
}

// flush stops a run that can no longer be recorded.
func (r *execution) flush(now time.Duration) results.Recent {
	recent, err := r.recorder.Flush(now)
	if err != nil {
		r.stop.Fire("the recording cannot be written")
	}
	return recent
}

// redact also masks the credentials within a value that is a JSON object.
func (c *PreparedRun) redact(text string) string {
	if strings.HasPrefix(text, "{") {
		text = secrets.InText(text).Masked()
	}
	return c.profile.Secrets().Redact(text)
}

// leadIn lets signals be sampled and faults be readied before the first request is due.
const leadIn = 100 * time.Millisecond

func (c *PreparedRun) newRun(out io.Writer, stop *Stop, progress func(report.Progress)) *execution {
	r := &execution{PreparedRun: c, stop: stop, recorder: results.NewRecorder(out, c.Plan, c.redact)}
	for _, warning := range c.Warnings {
		r.recorder.Warn(warning)
	}
	for _, key := range c.written.All {
		for route, view := range key.Views {
			if view != nil {
				view.Watch = r.recorder.Watch(key.ID, c.Plan.Reads[route].Name)
				if !c.follows {
					view.Watch.Observe(view.Before)
				}
			}
		}
	}
	r.lanes = c.newLanes()
	r.clock = clock.From(c.env.Clock, r.begin())
	r.stalls, r.flight, r.closer, r.monitor = newStallWatch(r.clock), newFlight(r), newCloser(r), newMonitor(r, progress)
	r.looker = newLooker(r)
	return r
}
