package engine

import (
	"os"
	"slices"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v3/process"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/exchanges"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/results"
)

// monitor flushes the recording every second, applies the abort rules and tells the user how the run is going.
type monitor struct {
	clock    clock.Clock
	stop     *run.Stop
	duration time.Duration
	recorder *results.Recorder
	meter    *live.Meter
	abort    *live.AbortRules
	// cpuBefore is what the process had used before the phase, if measuresUsage is set.
	cpuBefore        time.Duration
	measuresUsage    bool
	failuresRecorded int

	// Each of these may be nil. onCells and onSecond are called after every flush, and the other two only during the load.
	onCells    func([]results.Cell)
	onSecond   func(live.Second)
	onProgress func(live.Progress)
	onMeter    func(*live.Meter)
	// exchanges has this worker's failed requests. onFailed is told of the first of each kind on any worker. Either may be nil.
	exchanges *exchanges.Log
	onFailed  func(results.FailedRequest)

	mu    sync.Mutex
	steps []results.Step
}

func newMonitor(c clock.Clock, stop *run.Stop, plan *results.Plan, recorder *results.Recorder, abort *live.AbortRules) *monitor {
	m := &monitor{clock: c, stop: stop, duration: plan.Duration, recorder: recorder, meter: live.NewMeter(plan), abort: abort}
	if !plan.Simulated {
		usage, err := processUsage()
		m.cpuBefore, m.measuresUsage = usage.CPU, err == nil
	}
	return m
}

// watch runs on the leader until finished fires.
func (m *monitor) watch(finished clock.Event) {
	for next := time.Second; ; next = m.clock.Now().Truncate(time.Second) + time.Second {
		running := clock.Until(m.clock, next, finished)
		m.recordUsage()
		if !running {
			m.recordFailures()
			return
		}
		recent := m.flush(m.clock.Now())
		m.meter.Advance(recent)
		if m.onCells != nil {
			m.onCells(recent.Cells)
		}
		if m.onSecond != nil {
			second := m.meter.Second()
			second.Faults = m.activeFaultNames()
			m.onSecond(second)
		}
		// The replies that trail in after the load are the slow ones, and say little.
		if next > m.duration || m.stop.Fired() {
			continue
		}
		if m.onProgress != nil && !recent.Waiting {
			m.onProgress(m.progress(recent))
		}
		if m.onMeter != nil {
			m.onMeter(m.meter)
		}
		if reason, pastLimit := m.abort.Check(m.meter); reason != "" && next < m.duration {
			m.stop.FireFor(run.StopReason{Text: reason, PastLimit: pastLimit})
		}
	}
}

// relay is watch for a follower. It only flushes the recording to the leader, which applies the abort rules.
func (m *monitor) relay(finished clock.Event) {
	for running := true; running; {
		running = clock.Until(m.clock, max(m.clock.Now(), 0).Truncate(time.Second)+time.Second, finished)
		m.recordUsage()
		m.recordFailures()
		if _, err := m.recorder.Flush(m.clock.Now()); err != nil {
			m.stop.Fire("the recording cannot be sent to the leader")
		}
	}
}

// flush stops a run that can no longer be recorded.
func (m *monitor) flush(now time.Duration) results.Recent {
	m.recordFailures()
	recent, err := m.recorder.Flush(now)
	if err != nil {
		m.stop.Fire("the recording cannot be written")
	}
	for _, failed := range recent.FailedRequests {
		if m.onFailed != nil {
			m.onFailed(failed)
		}
	}
	return recent
}

// recordFailures is called by one task at a time.
func (m *monitor) recordFailures() {
	failures := m.exchanges.Failures(m.clock.Now())
	for _, failed := range failures[m.failuresRecorded:] {
		m.recorder.FailedRequest(failed)
	}
	m.failuresRecorded = len(failures)
}

func (m *monitor) progress(recent results.Recent) live.Progress {
	var all results.Counts
	for _, workload := range recent.ByWorkload {
		all.Add(workload.Counts)
	}
	return live.Progress{
		Elapsed: recent.Span.To, Duration: m.duration, P99: recent.P99, Errors: all.Errors() + all.Dropped + all.Lost,
		Rate:     float64(all.Sent) / (recent.Span.To - recent.Span.From).Seconds(),
		HitRatio: m.meter.Value(metric.HitRatio), DatabaseRate: m.meter.Value(metric.DBDemand, metric.DBQPS), Faults: m.activeFaultNames(),
	}
}

func (m *monitor) recordSample(sample results.Sample) {
	m.recorder.Sample(sample)
	m.meter.Sample(sample)
}

func (m *monitor) recordExtraRead(route string, read results.Observation) {
	m.recorder.ExtraRead(route, read)
	m.meter.ExtraRead(read)
}

func (m *monitor) recordStep(step results.Step) {
	m.recorder.Step(step)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.steps = append(slices.DeleteFunc(m.steps, func(s results.Step) bool { return s.Name == step.Name }), step)
}

// activeFaults returns the steps that have begun and have not been undone.
func (m *monitor) activeFaults() []results.Step {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.steps), func(s results.Step) bool { return s.Undone })
}

func (m *monitor) activeFaultNames() (names []string) {
	for _, step := range m.activeFaults() {
		names = append(names, step.Name)
	}
	return names
}

func (m *monitor) recordUsage() {
	if !m.measuresUsage {
		return
	}
	now := m.clock.Now()
	if usage, err := processUsage(); err == nil {
		m.recorder.Usage(results.Usage{At: now, CPU: usage.CPU - m.cpuBefore, Memory: usage.Memory})
	}
}

// processUsage returns this process's memory, and the CPU time that it has used since it started.
func processUsage() (results.Usage, error) {
	self := process.Process{Pid: int32(os.Getpid())}
	times, err := self.Times()
	if err != nil {
		return results.Usage{}, err
	}
	memory, err := self.MemoryInfo()
	if err != nil {
		return results.Usage{}, err
	}
	return results.Usage{CPU: time.Duration((times.User + times.System) * float64(time.Second)), Memory: memory.RSS}, nil
}
