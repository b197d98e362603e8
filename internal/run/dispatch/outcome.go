package dispatch

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

func (s *sender) recordUnsent(o *results.Outcome, fate results.Fate) {
	o.Fate = fate
	if fate == results.Lost {
		o.Cause = results.CauseBehind
	}
	s.Recorder.Request(o)
}

// exchange sends one request and fills in its outcome.
func (s *sender) exchange(c *call, now time.Duration) {
	stalledBefore := s.stalls.total(now)
	s.Target.Do(&c.request, &c.reply)
	ended := s.Clock.Now()
	s.setOutcome(c, now, ended, s.stalls.total(ended)-stalledBefore)
}

func (s *sender) setOutcome(c *call, sent, ended, stalled time.Duration) {
	o := &c.outcome
	o.Sent, o.Ended, o.Stalled = sent, ended, min(max(stalled, 0)+s.stalls.lastShort(sent, ended), ended-sent)
	o.Fate, o.Cause, o.Marks, o.Resent = c.reply.Fate, c.reply.Cause, c.reply.Marks, c.reply.Resent
	o.Bunched = o.Bunched || o.Fate == results.Unexpected && c.reply.Class() == target.Throttled && s.LimitShared != nil && s.LimitShared()
	o.Search = nil
	if c.reply.Search.Done {
		o.Search = &c.reply.Search
	}
	// The reply may have been waiting while the generator slept through the deadline.
	if o.Fate == results.TimedOut && (o.Stalled > s.Timeout/2 || stalled > 0 && ended-sent > s.Timeout+longStall) {
		o.Fate, o.Cause = results.Lost, results.CauseStoodStill
	}
}

// leaveOutOwnTime takes logging in, fetching a form and parsing a page out of the request's latency.
func (c *call) leaveOutOwnTime() {
	o := &c.outcome
	o.Ended -= c.reply.Setup + c.reply.Parsing
	o.Stalled = min(o.Stalled, o.Ended-o.Sent)
}
