// Package engine takes a prepared run through its phases: the warm-up, the load with its faults, and putting everything back.
// It uses only clock.Clock, so it runs in virtual time too.
package engine

import (
	"io"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/dispatch"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// leadIn lets signals be sampled and faults be readied before the first request is due.
const leadIn = 100 * time.Millisecond

// Options connect a run to what is around it. Each may be left out.
type Options struct {
	// Progress is called once a second.
	Progress func(live.Progress)
	// Failed is told of the first failed request of each route and cause. It must not wait.
	Failed func(results.FailedRequest)
	// EachSecond is given every second of the run after the warm-up. It must not wait.
	EachSecond func(live.Second)
	// Workers are the followers, if this process leads any. See Lead.
	Workers Workers
	// Journal is given every undo before it is needed.
	Journal *journal.Journal
	// Watchdog ends the faults that outlive their spans while this process is suspended.
	Watchdog fault.Watchdog
}

// Outcome is what a run did to the system. It is known even if the recording was lost.
type Outcome struct {
	Leftovers run.Leftovers
	// Repaired is what the run's writes damaged, and the restore then mended.
	Repaired []results.Damage
}

// Run sends the load, injects the faults, puts everything back and streams the recording to out.
// It returns only errors from writing to out: everything else that can go wrong is in the recording.
func Run(prepared *preflight.PreparedRun, out io.Writer, stop *run.Stop, options Options) (Outcome, error) {
	prepared.Env.System.SetPreflight(false)
	if err := saveUndos(prepared, options.Journal, options.Watchdog); err != nil {
		stop.Fire(err.Error())
	}
	canaries := &changeTimer{prepared: prepared, stop: stop}
	prepared.Written.OnCanary = canaries.timeCanary
	if reason := prepared.Written.WriteCanaries(stop.Event()); reason != "" {
		stop.Fire(reason)
	}
	role := role{workers: options.Workers}
	prepared.Plan.WarmUp = warmUp(prepared, role, stop, options)
	if !prepared.Env.Simulated {
		prepared.Plan.Started = time.Now().UTC()
	}

	load := newPhase(prepared, Load, role, out, stop)
	load.monitor.onProgress, load.monitor.onSecond = options.Progress, options.EachSecond
	load.monitor.onFailed = options.Failed
	load.monitor.onCells = prepared.Faults.FollowLoad()
	if prepared.Plan.Workers == 0 {
		load.monitor.flush(0) // or a run that is killed in its first second would leave nothing to judge
	}
	end, repaired := load.run()
	end.StaleRestores = append(end.StaleRestores, canaries.stale...)
	end.NotUndone = removeFiller(prepared, options.Journal)

	left := run.Leftovers{Faults: append(load.monitor.activeFaults(), end.NotUndone...), Keys: end.Unrestored}
	return Outcome{left, repaired}, load.recorder.Finish(load.clock.Now(), end)
}

// phase holds the parts that make the warm-up or the load on one worker. No part knows of the phase.
type phase struct {
	prepared *preflight.PreparedRun
	role     role
	// clock reads zero when the phase's load starts.
	clock    clock.Clock
	stop     *run.Stop
	recorder *results.Recorder

	dispatcher *dispatch.Dispatcher
	extraReads *extraReader
	layers     *layerProber
	monitor    *monitor
}

// run is a phase from start to end. A lone run is a leader without followers.
// In virtual time, the order in which tasks start here decides the history.
func (p *phase) run() (end results.End, repaired []results.Damage) {
	prepared, written := p.prepared, p.prepared.Written
	loadEnded, finished := p.clock.NewEvent(), p.clock.NewEvent()
	background, besideLoad := clock.NewGroup(p.clock), clock.NewGroup(p.clock)

	endLoad := prepared.Env.RateCap.BeginLoad(prepared.CappedLoad())

	// During the lead-in, start all that goes on beside the load.
	background.Go(func() { p.dispatcher.DetectStalls(finished) })
	if p.role.follows {
		background.Go(func() { p.monitor.relay(finished) })
	} else {
		background.Go(func() { p.monitor.watch(finished) })
	}
	p.dispatcher.Preconnect(background)
	sideRate := writes.SideRate(prepared.Profile)
	waitForWorkers, endGuard := func() {}, func() {}
	if p.role.follows {
		besideLoad.Go(func() {
			p.extraReads.pollBrowsers(loadEnded, prepared.Profile.Target.Timeout, clock.NewThrottle(p.clock, sideRate))
		})
	} else {
		for _, signal := range prepared.Plan.Signals {
			background.Go(newSampler(prepared, signal, p.clock, p.stop, p.monitor.recordSample).run)
		}
		background.Go(func() { p.recordReadings(finished) })
		besideLoad.Go(func() { prepared.Faults.Run(p.clock, prepared.Plan.Duration, p.stop.Event(), p.monitor.recordStep) })
		if p.role.workers != nil {
			waitForWorkers = forwardStop(p.clock, p.stop, p.role.workers)
		}
		p.extraReads.start(prepared)
		endGuard = written.Guard(p.clock, func(w workloads.Workload) *workloads.Stream { return prepared.Stream(w, workloads.Share{}) }, p.stop.Fire)
	}

	// Send the load, and wait until each write has been observed and each fault undone.
	end.At = p.dispatcher.Send(p.role.skipUntil)
	endLoad()
	loadEnded.Fire()
	p.sampleEntries()
	p.extraReads.wait()
	besideLoad.Wait()
	p.extraReads.readBeforeRestore(sideRate)
	p.layers.wait()
	waitForWorkers() // or a follower would take a restored value for a stale one
	endGuard()
	reason := p.stop.Reason()
	end.Stopped, end.PastLimit = reason.Text, reason.PastLimit

	// Check that the writes were stored, and put the keys back.
	if !p.role.follows {
		if client, holdsFiles := prepared.Env.Target.(target.FileFreer); holdsFiles {
			client.FreeFiles()
		}
		written.Audit(p.clock, p.recorder, p.stop.Event())
		end.StaleRestores = p.extraReads.testAlone()
		repaired = restoreKeys(written, p.recorder, &end)
		restore := &changeTimer{prepared: prepared, stop: p.stop}
		restore.timeRestore(p.extraReads, &end)
		end.StaleRestores = append(end.StaleRestores, restore.stale...)
	}
	end.PrimingReads, end.ClosingReads = p.extraReads.priming.Load(), p.extraReads.closing.Load()
	finished.Fire()
	background.Wait()
	return end, repaired
}

// newPhase opens the recording and the workloads' streams, and only then fixes time zero, since they may take a while.
func newPhase(prepared *preflight.PreparedRun, name Phase, role role, out io.Writer, stop *run.Stop) *phase {
	env, plan, config := prepared.Env, &prepared.Plan, prepared.Env.TargetConfig
	recorder := newRecorder(prepared, out, role.follows)
	lanes := newLanes(prepared)
	zero := role.begin(name, env.Clock, recorder)
	c := clock.From(env.Clock, zero)
	monitor := newMonitor(c, stop, plan, recorder, live.NewAbortRules(prepared.Profile.Abort))
	monitor.exchanges = env.Exchanges
	countRead := monitor.recordExtraRead
	if role.follows {
		countRead = nil
	}
	prepared.Written.BeginLoad(c, plan.Workers, countRead)
	for _, probe := range prepared.LayerProbes {
		probe.At -= zero
		recorder.Look(probe)
	}

	extraReads := newExtraReader(prepared, c, stop, recorder)
	layers := newLayerProber(c, stop, plan, recorder, env.Layers, extraReads.Bounds, len(prepared.Written.All))
	extraReads.observe, extraReads.count = layers.observe, monitor.recordExtraRead
	noteWrite := func(key *writes.Key, w results.Write) {
		layers.noteWrite(key, w)
		for _, view := range key.Views {
			if view != nil {
				view.Watch.NoteWrite(w)
			}
		}
	}
	var reads []target.Read
	for _, route := range plan.Reads {
		reads = append(reads, config.Reads[route.Name])
	}
	dispatcher := dispatch.New(dispatch.Config{
		Clock: c, Simulated: env.Simulated, Stop: stop, Plan: plan, Recorder: recorder,
		Target: env.Target, Reads: reads, Timeout: config.Timeout, LimitShared: extraReads.connections.isThrottled,
		Written: prepared.Written, OnRead: layers.observe, OnMiss: prepared.Faults.FollowMisses(),
		OnWriteSent: func(key *writes.Key, w results.Write) {
			noteWrite(key, w)
			extraReads.noteWrite(key, w)
		},
		OnWriteEnded: func(key *writes.Key, w results.Write) {
			noteWrite(key, w)
			extraReads.follow(key, w)
		},
	}, lanes, max(env.Share.Part(config.MaxInFlight), 1))
	return &phase{
		prepared: prepared, role: role, clock: c, stop: stop, recorder: recorder,
		dispatcher: dispatcher, extraReads: extraReads, layers: layers, monitor: monitor,
	}
}

// newRecorder starts a recording with preflight's warnings, and has it watch each written key.
// Only the leader has read the keys' values before the run.
func newRecorder(prepared *preflight.PreparedRun, out io.Writer, follows bool) *results.Recorder {
	recorder := results.NewRecorder(out, prepared.Plan, prepared.Redact)
	for _, warning := range prepared.Warnings {
		recorder.Warn(warning)
	}
	for _, key := range prepared.Written.All {
		for route, view := range key.Views {
			if view == nil {
				continue
			}
			view.Watch = recorder.Watch(key.ID, prepared.Plan.Reads[route].Name)
			if !follows {
				view.Watch.Observe(view.Before)
			}
			if view.Restored != nil {
				view.Watch.Observe(*view.Restored)
			}
		}
	}
	return recorder
}
