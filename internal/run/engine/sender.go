package engine

import (
	"net/http"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// sender carries one request at a time. It is reused with its buffers and its
// worker, so that a request allocates nothing.
type sender struct {
	run     *execution
	worker  *clock.Worker
	request target.Request
	reply   target.Reply
	outcome results.Outcome
	// used, started and lag are for the flight's accounts.
	used         bool
	started, lag time.Duration
}

// load takes over the lane's next request.
func (s *sender) load(l *lane) {
	s.request.Route, s.request.Write, s.request.Absent = l.template.Route, l.template.Write, l.template.Absent
	s.request.Client, s.request.Malformed = l.template.Client, l.template.Malformed
	ask(&s.request, &l.next)
	s.request.Persona = 0
	if len(l.personas) > 0 {
		s.request.Persona = l.personas[l.next.Persona]
	}
	s.outcome = results.Outcome{Workload: l.countedAs(), Key: s.request.ID, Due: l.next.Due}
	if len(s.request.ID) == 0 {
		s.outcome.Key = s.request.Path[:len(l.next.Name())]
	}
}

// ask copies a workload's request into one for the target.
func ask(request *target.Request, next *workloads.Request) {
	request.ID, request.Path = append(request.ID[:0], next.ID...), append(request.Path[:0], next.Path...)
	request.Query = append(request.Query[:0], next.Query...)
	request.Rank, request.Head, request.Also = next.Rank, next.Head, next.NoPage
	request.Absent = request.Absent || next.NoPage == http.StatusNotFound || next.NoPage == http.StatusGone
}

func (s *sender) read(now time.Duration) {
	key := s.run.written.Find(s.request.ID)
	if key != nil && !key.ShownTo(s.request.Persona) {
		key = nil // this reader's data of that name is not written
	}
	if key != nil && key.ComesAndGoes {
		s.request.AllowAbsence()
	}
	s.request.Via = target.AnyBrowser
	if key != nil {
		s.request.Via = target.WatchedBrowser
	}
	s.exchange(now)
	s.request.Via = target.PastBrowsers
	s.judgeExistence(key)
	s.run.recorder.Request(&s.outcome)
	if key != nil {
		s.run.observe(key, s.request.Route, &s.reply, now, s.outcome.Ended)
	}
	// A reply from a server's own memory takes no virtual time, so a closed loop would never reach its end.
	if r := s.run; r.env.Simulated && s.outcome.Ended == now && r.Plan.Workloads[s.outcome.Workload].ClosedLoop {
		r.clock.Sleep(shortestLap)
		s.outcome.Ended = r.clock.Now()
	}
}

// shortestLap is about a round trip over loopback.
const shortestLap = 100 * time.Microsecond

// exchange sends the request and fills in the outcome.
func (s *sender) exchange(now time.Duration) {
	r := s.run
	stalledBefore := r.stalls.total(now)
	r.env.Target.Do(&s.request, &s.reply)
	ended := r.clock.Now()
	s.conclude(now, ended, r.stalls.total(ended)-stalledBefore)
}

// conclude fills in the outcome from the reply.
func (s *sender) conclude(sent, ended, stalled time.Duration) {
	r, o := s.run, &s.outcome
	o.Sent, o.Ended, o.Stalled = sent, ended, min(max(stalled, 0), ended-sent)
	o.Fate, o.Cause, o.Marks = s.reply.Fate, s.reply.Cause, s.reply.Marks
	o.Search = nil
	if s.reply.Search.Done {
		o.Search = &s.reply.Search
	}
	if o.Fate == results.TimedOut && o.Stalled > 0 {
		// The reply may have been waiting while the generator slept through the deadline.
		timeout := r.profile.Target.Timeout
		if o.Stalled > timeout/2 || o.Ended-o.Sent > timeout+shortestStall {
			o.Fate, o.Cause = results.Lost, "generator stood still"
		}
	}
}
