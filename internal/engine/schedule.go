package engine

import (
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/clock"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/profiles"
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
	burst = 512
)

// lane is one workload's place in the schedule.
type lane struct {
	workload int
	stream   *workloads.Stream
	next     workloads.Request
	// template has what all of the workload's requests share.
	template target.Request
}

func newLanes(p *profiles.Profile) []*lane {
	var lanes []*lane
	for i, w := range p.Workloads {
		l := &lane{workload: i, stream: w.Stream(streamOptions(p))}
		l.template = target.Request{Route: slices.Index(p.Target.ReadNames(), w.Read), Absent: w.AsksForAbsent()}
		if w.Writes() {
			l.template = target.Request{Route: slices.Index(p.Target.WriteNames(), w.Write), Write: true}
		}
		lanes = append(lanes, l)
	}
	return lanes
}

// sendLoad starts every request when it is due, and returns when the load ended.
func (r *run) sendLoad() time.Duration {
	var open []*lane
	loops := clock.NewGroup(r.clock)
	for _, l := range r.lanes {
		if r.Plan.Workloads[l.workload].ClosedLoop {
			r.startClosedLoop(l, loops)
		} else if l.stream.Next(&l.next) {
			open = append(open, l)
		}
	}
	r.keepSchedule(open)
	clock.Until(r.clock, r.Plan.Duration, r.stop.event)
	ended := min(max(r.clock.Now(), 0), r.Plan.Duration)
	loops.Wait()
	return ended
}

// keepSchedule is the open loop. Times are absolute and no reply is waited for,
// so a slow target never lowers the offered load.
func (r *run) keepSchedule(lanes []*lane) {
	pacer := clock.NewPacer(r.clock)
	defer pacer.Close()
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
			pacer.Sleep(min(-late, longestNap))
			started = 0
			continue
		case late > tooLate:
			r.recordUnsent(l, results.Lost)
		default:
			r.flight.start(l, now)
			if started++; started%burst == 0 {
				pacer.Breathe()
			}
		}
		if !l.stream.Next(&l.next) {
			lanes = slices.Delete(lanes, first, first+1)
		}
	}
}

func (r *run) recordUnsent(l *lane, fate results.Fate) {
	outcome := results.Outcome{Workload: l.workload, Key: l.next.ID, Due: l.next.Due, Fate: fate}
	if fate == results.Lost {
		outcome.Cause = "generator too far behind"
	}
	r.recorder.Request(&outcome)
}

// startClosedLoop gives each connection a task that sends as soon as it has a reply.
func (r *run) startClosedLoop(l *lane, loops *clock.Group) {
	// A target that refuses connections answers at once, which would use up the local ports.
	const pauseAfterFailure = 10 * time.Millisecond
	var mu sync.Mutex
	span := r.Plan.Workloads[l.workload].Span
	take := func(s *sender) bool {
		mu.Lock()
		defer mu.Unlock()
		more := l.stream.Next(&l.next)
		s.load(l)
		return more
	}
	for range r.profile.Workloads[l.workload].Connections {
		loops.Go(func() {
			s := &sender{run: r}
			clock.Until(r.clock, span.From, r.stop.event)
			for now := r.clock.Now(); now < span.To && !r.stop.fired() && take(s); now = s.outcome.Ended {
				s.outcome.Due = now
				if s.read(now); s.reply.Err != nil {
					r.clock.Sleep(pauseAfterFailure)
					s.outcome.Ended = r.clock.Now()
				}
			}
		})
	}
}
