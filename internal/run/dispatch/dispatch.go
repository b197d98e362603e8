// Package dispatch sends each workload's requests when they are due, and records what became of them.
// It uses only clock.Clock, so it runs in virtual time too.
package dispatch

import (
	"fmt"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

const (
	// maxLag is when the generator gives up on a request, so that a rate which it
	// cannot reach still ends on time.
	maxLag = 3 * time.Second
	// maxSleep bounds how long the schedule takes to notice a stop.
	maxSleep = 50 * time.Millisecond
	// maxBurst is how many overdue requests start before the replies get a turn.
	maxBurst = 64
	// connectionCost is how much more a request counts towards maxBurst if it has to connect. Catching up
	// with new connections, instead of waiting for replies to free some, puts the generator further behind.
	connectionCost = 7
)

// Config says where requests go, and who is told of them.
type Config struct {
	// Clock reads zero when the load starts.
	Clock     clock.Clock
	Simulated bool
	Stop      *run.Stop
	Plan      *results.Plan
	Recorder  *results.Recorder

	Target target.Target
	// Reads is indexed as the plan's read routes are.
	Reads   []target.Read
	Timeout time.Duration

	// LimitShared, if set, reports whether the run's extra reads have lately met a rate limit, which they may then have used up.
	LimitShared func() bool

	// OnMiss, if set, is told of each miss of a key's own page, as any visitor would ask for it.
	OnMiss func(route string, id []byte, took time.Duration)

	Written *writes.Keys
	// OnRead is told of each read of a written key, and the other two of each write.
	OnRead                    func(key *writes.Key, route int, reply *target.Reply, sent, ended time.Duration) bool
	OnWriteSent, OnWriteEnded func(key *writes.Key, w results.Write)
}

// Lane is this worker's share of one workload, and its place in the schedule.
type Lane struct {
	// Workload and NoPage index the plan's workloads. NoPage takes a replay's requests that found no page.
	Workload, NoPage int
	Stream           *workloads.Stream
	// Template has what all of the workload's requests share.
	Template target.Request
	// Personas maps the workload's persona indexes to the target's.
	Personas []int
	// Connections is how many requests a closed loop keeps in flight.
	Connections int
	// Preconnect is how many connections to open before the load starts.
	Preconnect int
	// ReadBack is nil unless a read follows each write.
	ReadBack *ReadBack

	next workloads.Request
}

// ReadBack is the read with which a writer checks its own write.
type ReadBack struct {
	Route int
	// NeedsVersion is set if the request holds the version that the write returned.
	NeedsVersion bool
}

// countedAs is the workload of the plan to which the next request belongs.
func (l *Lane) countedAs() int {
	if l.next.NoPage != 0 {
		return l.NoPage
	}
	return l.Workload
}

// advance moves to the next request. A replay that cannot go on stops the run, which then cannot pass.
func (l *Lane) advance(plan *results.Plan, stop *run.Stop) bool {
	if l.Stream.Next(&l.next) {
		return true
	}
	if err := l.Stream.Err(); err != nil {
		stop.Fire(fmt.Sprintf("workload %s could not go on: %v", plan.Workloads[l.Workload].Name, err))
	}
	return false
}

// Dispatcher sends the load of one phase of a run.
type Dispatcher struct {
	*sender
	lanes   []*Lane
	limiter *limiter
}

// New returns a dispatcher whose open loops together have at most maxInFlight requests unanswered.
func New(config Config, lanes []*Lane, maxInFlight int) *Dispatcher {
	s := &sender{Config: config, stalls: newStallDetector(config.Clock, config.Simulated)}
	s.batcher, _ = config.Target.(target.Batcher)
	return &Dispatcher{sender: s, lanes: lanes, limiter: newLimiter(s, maxInFlight)}
}

// DetectStalls measures the generator's own pauses until finished fires. It must run beside Send.
func (d *Dispatcher) DetectStalls(finished clock.Event) { d.stalls.run(finished) }

// Preconnect opens the connections that the first moment of load will need.
func (d *Dispatcher) Preconnect(tasks *clock.Group) {
	client, connects := d.Target.(target.Preconnector)
	for _, l := range d.lanes {
		if connects && l.Preconnect > 1 {
			tasks.Go(func() { client.Preconnect(l.Template.Route, l.Preconnect) })
		}
	}
}

// Send starts every request when it is due, and waits until each has its reply or has timed out. It returns
// when the load ended. Requests that were due before skipUntil are recorded as lost, and not sent.
func (d *Dispatcher) Send(skipUntil time.Duration) (ended time.Duration) {
	var open []*Lane
	closedLoops := clock.NewGroup(d.Clock)
	for _, l := range d.lanes {
		switch {
		case !d.Plan.Workloads[l.Workload].ClosedLoop:
			if l.advance(d.Plan, d.Stop) {
				open = append(open, l)
			}
		case d.batcher != nil:
			closedLoops.Go(func() { runBatchedLoop(d.sender, l, d.limiter.capacity) })
		default:
			startClosedLoop(d.sender, l, closedLoops)
		}
	}
	d.runOpenLoop(open, skipUntil)
	clock.Until(d.Clock, d.Plan.Duration, d.Stop.Event())
	ended = min(max(d.Clock.Now(), 0), d.Plan.Duration)
	closedLoops.Wait()
	d.closeLanes()
	d.limiter.wait()
	return ended
}

// runOpenLoop keeps the schedule. Times are absolute and no reply is waited for,
// so a slow target never lowers the offered load.
func (d *Dispatcher) runOpenLoop(lanes []*Lane, skipUntil time.Duration) {
	pacer := clock.NewPacer(d.Clock)
	defer pacer.Close()
	var pace catchUp
	// A write keeps its own time, on which its place among the faults depends.
	sendAt := func(l *Lane) time.Duration {
		if l.Template.Write {
			return l.next.Due
		}
		return pace.sendAt(l.next.Due)
	}
	for burst := 0; len(lanes) > 0 && !d.Stop.Fired(); {
		first, at := 0, sendAt(lanes[0])
		for i := 1; i < len(lanes); i++ {
			other := sendAt(lanes[i])
			if other < at {
				first, at = i, other
			}
		}
		l, now := lanes[first], d.Clock.Now()
		switch {
		case now < at:
			d.limiter.flush(now)
			pacer.Sleep(min(at-now, maxSleep))
			burst = 0
			continue
		case now-l.next.Due > maxLag, l.next.Due < skipUntil:
			d.recordUnsent(&results.Outcome{Workload: l.countedAs(), Key: l.next.Name(), Due: l.next.Due}, results.Lost)
		default:
			if !l.Template.Write {
				pace.sending(l.next.Due, now)
			}
			c := d.limiter.spare.take(l)
			c.outcome.Bunched = pace.bunched(now)
			burst++
			if d.limiter.add(c, now) {
				burst += connectionCost
			}
			if burst >= maxBurst {
				d.limiter.flush(now)
				pacer.Breathe()
				burst = 0
			}
		}
		if !l.advance(d.Plan, d.Stop) {
			lanes = slices.Delete(lanes, first, first+1)
		}
	}
	d.limiter.flush(d.Clock.Now())
}

func (d *Dispatcher) closeLanes() {
	for _, l := range d.lanes {
		l.Stream.Close()
		if l.Stream.LogGrew() {
			d.Recorder.Warn(fmt.Sprintf("the log of workload %s grew after the run was planned, and its new lines were not sent; replay a copy that nothing writes to",
				d.Plan.Workloads[l.Workload].Name))
		}
	}
}
