package engine

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

const (
	// tooLate is when the generator gives up on a request, so that a rate which it
	// cannot reach still ends on time.
	tooLate = 3 * time.Second
	// longestNap bounds how long the schedule takes to notice a stop.
	longestNap = 50 * time.Millisecond
	// burst is how many overdue requests start before the replies get a turn.
	burst = 64
	// connectionCost is how many more a request counts for if it has to connect. Catching up
	// with new connections, instead of waiting for replies to free some, puts it further behind.
	connectionCost = 7
)

// lane is one workload's place in the schedule.
type lane struct {
	// workload and noPage index the plan's workloads. noPage takes a replay's requests that found no page.
	workload, noPage int
	stream           *workloads.Stream
	next             workloads.Request
	// template has what all of the workload's requests share.
	template target.Request
	// personas has the target's number for each of the workload's.
	personas []int
	// connections is this worker's part of a closed loop's.
	connections int
}

func (c *PreparedRun) newLanes() []*lane {
	var lanes []*lane
	p, plan, options := c.profile, c.Plan, streamOptions(c.profile)
	for i, w := range p.Workloads {
		options.Share = c.shareOf(w)
		l := &lane{workload: i, stream: w.Stream(options), connections: options.Share.Part(w.Connections)}
		l.noPage = slices.IndexFunc(plan.Workloads, func(part results.Workload) bool { return part.PartOf == w.Name })
		l.template = target.Request{Route: slices.Index(p.Target.ReadNames(), w.Read), Absent: w.AsksForAbsent()}
		if w.Writes() {
			l.template = target.Request{Route: slices.Index(p.Target.WriteNames(), w.Write), Write: true}
		}
		l.template.Client, l.template.Malformed = []byte(w.Client), len(w.Malformed) > 0
		for _, name := range w.Personas {
			l.personas = append(l.personas, p.Personas.Number(name))
		}
		lanes = append(lanes, l)
	}
	return lanes
}

// countedAs is the workload of the plan to which the next request belongs.
func (l *lane) countedAs() int {
	if l.next.NoPage != 0 {
		return l.noPage
	}
	return l.workload
}

// advance moves a lane to its next request. A replay that cannot go on stops the run, which then cannot pass.
func (r *execution) advance(l *lane) bool {
	if l.stream.Next(&l.next) {
		return true
	}
	if err := l.stream.Err(); err != nil {
		r.stop.Fire(fmt.Sprintf("workload %s could not go on: %v", r.Plan.Workloads[l.workload].Name, err))
	}
	return false
}

func (r *execution) closeLanes() {
	for _, l := range r.lanes {
		l.stream.Close()
		if l.stream.LogGrew() {
			r.recorder.Warn(fmt.Sprintf("the log of workload %s grew after the run was planned, and its new lines were not sent; replay a copy that nothing writes to",
				r.Plan.Workloads[l.workload].Name))
		}
	}
}

// sendLoad starts every request when it is due, and returns when the load ended.
func (r *execution) sendLoad() time.Duration {
	var open []*lane
	loops := clock.NewGroup(r.clock)
	for _, l := range r.lanes {
		if r.Plan.Workloads[l.workload].ClosedLoop {
			r.startClosedLoop(l, loops)
		} else if r.advance(l) {
			open = append(open, l)
		}
	}
	r.keepSchedule(open)
	clock.Until(r.clock, r.Plan.Duration, r.stop.event)
	ended := min(max(r.clock.Now(), 0), r.Plan.Duration)
	loops.Wait()
	r.closeLanes()
	return ended
}

// keepSchedule is the open loop. Times are absolute and no reply is waited for,
// so a slow target never lowers the offered load.
func (r *execution) keepSchedule(lanes []*lane) {
	pacer := clock.NewPacer(r.clock)
	defer pacer.Close()
	defer func() { r.flight.batches.flush(r.clock.Now()) }()
	for started := 0; len(lanes) > 0 && !r.stop.fired(); {
		first := 0
		for i, l := range lanes {
			if l.next.Due < lanes[first].next.Due {
				first = i
			}
		}
		l, now := lanes[first], r.clock.Now()
		switch late := now - l.next.Due; {
		case late < 0:
			r.flight.batches.flush(now)
			pacer.Sleep(min(-late, longestNap))
			started = 0
			continue
		case late > tooLate, l.next.Due < r.missedUntil:
			r.recordUnsent(l, results.Lost)
		default:
			started++
			if r.flight.start(l, now) {
				started += connectionCost
			}
			if started >= burst {
				r.flight.batches.flush(now)
				pacer.Breathe()
				started = 0
			}
		}
		if !r.advance(l) {
			lanes = slices.Delete(lanes, first, first+1)
		}
	}
}

func (r *execution) recordUnsent(l *lane, fate results.Fate) {
	outcome := results.Outcome{Workload: l.countedAs(), Key: l.next.Name(), Due: l.next.Due, Fate: fate}
	if fate == results.Lost {
		outcome.Cause = "generator too far behind"
	}
	r.recorder.Request(&outcome)
}

// startClosedLoop gives each connection a task that sends as soon as it has a reply.
func (r *execution) startClosedLoop(l *lane, loops *clock.Group) {
	if r.flight.batches != nil {
		loops.Go(func() { r.runBatchedLoop(l, r.flight.batches.to) })
		return
	}
	// A target that refuses connections answers at once, which would use up the local ports.
	const pauseAfterFailure = 10 * time.Millisecond
	var mu sync.Mutex
	span := r.Plan.Workloads[l.workload].Span
	take := func(s *sender) bool {
		mu.Lock()
		defer mu.Unlock()
		more := r.advance(l)
		s.load(l)
		return more
	}
	for range l.connections {
		loops.Go(func() {
			s := &sender{run: r}
			clock.Until(r.clock, span.From, r.stop.event)
			for now := r.clock.Now(); now < span.To && !r.stop.fired() && take(s); now = s.outcome.Ended {
				s.outcome.Due = now
				s.read(now)
				if s.reply.Err != nil {
					r.clock.Sleep(pauseAfterFailure)
					s.outcome.Ended = r.clock.Now()
				}
			}
		})
	}
}
