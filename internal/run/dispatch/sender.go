package dispatch

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// call is one request, its reply and its outcome. It is reused with its buffers, so that a request allocates nothing.
type call struct {
	lane    *Lane
	request target.Request
	reply   target.Reply
	outcome results.Outcome
	// stray is what the outcome points to if the reply was another key's.
	stray results.Stray
}

// load makes the call the lane's next request.
func (c *call) load(l *Lane) {
	c.lane = l
	c.request.Route, c.request.Write, c.request.Absent = l.Template.Route, l.Template.Write, l.Template.Absent
	c.request.Client, c.request.Malformed = l.Template.Client, l.Template.Malformed
	c.request.Admitted = true // the load never waits for a rate cap
	CopyRequest(&c.request, &l.next)
	c.request.Persona = 0
	if len(l.Personas) > 0 {
		c.request.Persona = l.Personas[l.next.Persona]
	}
	c.outcome = results.Outcome{Workload: l.countedAs(), Key: c.request.ID, Due: l.next.Due}
	if len(c.request.ID) == 0 {
		c.outcome.Key = c.request.Path[:len(l.next.Name())]
	}
}

// missedPlainly leaves out requests for which a cache may keep another copy, or none.
func (c *call) missedPlainly() bool {
	r := &c.request
	return c.outcome.HitField && !c.outcome.Hit && r.Persona == 0 && len(r.Query)+len(r.Path)+len(r.Client) == 0
}

// CopyRequest copies a workload's request into one for the target, whose buffers it reuses.
func CopyRequest(to *target.Request, from *workloads.Request) {
	to.ID, to.Path = append(to.ID[:0], from.ID...), append(to.Path[:0], from.Path...)
	to.Query = append(to.Query[:0], from.Query...)
	to.Rank, to.Head = from.Rank, from.Head
	to.AllowLogged(from.NoPage)
}

// callPool holds calls for reuse. It is not safe for concurrent use.
type callPool []*call

// take returns a call with the lane's next request.
func (p *callPool) take(l *Lane) *call {
	if len(*p) == 0 {
		*p = append(*p, &call{})
	}
	c := (*p)[len(*p)-1]
	*p = (*p)[:len(*p)-1]
	c.load(l)
	return c
}

// maxBatch bounds how long a batch's first reply waits for its last.
const maxBatch = 64

// batch is reads for one node, which one task sends and records together.
type batch struct {
	node  int
	calls []*call

	exchanges []target.Exchange
	outcomes  []*results.Outcome
}

func (b *batch) last() *call { return b.calls[len(b.calls)-1] }

// sender sends calls and records their outcomes. It is safe for concurrent use.
type sender struct {
	Config
	// batcher is the target, if that takes batches.
	batcher    target.Batcher
	stalls     *stallDetector
	writesSent atomic.Int64
}

func (s *sender) read(c *call, now time.Duration) {
	key := s.Written.Find(c.request.ID)
	if key != nil && !key.ShownTo(c.request.Persona) {
		key = nil // this persona has its own data under that id, which the run does not write
	}
	if key != nil && key.ComesAndGoes {
		c.request.AllowAbsence()
	}
	c.request.Via = target.AnyBrowser
	if key != nil {
		c.request.Via = target.WatchedBrowser
	}
	s.exchange(c, now)
	c.request.Via = target.PastBrowsers
	s.finishRead(c, key)
	s.checkKey(c)
	c.leaveOutOwnTime()
	if s.OnMiss != nil && c.missedPlainly() {
		s.OnMiss(s.Plan.Reads[c.request.Route].Name, c.request.ID, c.outcome.Ended-now)
	}
	s.Recorder.Request(&c.outcome)
}

// checkKey makes a reply that was another key's both a leak and an error.
func (s *sender) checkKey(c *call) {
	o, search := &c.outcome, &c.reply.Search
	search.KeyChecked, c.stray = s.Written.FindStray(&c.request, &c.reply, o.Ended)
	if c.stray.Of == "" && (!search.KeyChecked || !s.Written.CountsLeaks) {
		return
	}
	search.Status, search.Hit, search.HitField, o.Search = c.reply.Status, o.Hit, o.HitField, search
	if c.stray.Of != "" {
		search.Stray, o.Found = &c.stray, false
		o.Fate, o.Cause, o.Marks = results.Unexpected, "another key's reply", results.Marks{}
	}
}

func (s *sender) readBatch(b *batch, now time.Duration) {
	b.exchanges, b.outcomes = b.exchanges[:0], b.outcomes[:0]
	for _, c := range b.calls {
		b.exchanges = append(b.exchanges, target.Exchange{Request: &c.request, Reply: &c.reply})
		b.outcomes = append(b.outcomes, &c.outcome)
	}
	stalledBefore := s.stalls.total(now)
	s.batcher.DoBatch(b.node, b.exchanges)
	ended := s.Clock.Now()
	stalled := s.stalls.total(ended) - stalledBefore
	for i, c := range b.calls {
		s.setOutcome(c, now, ended-b.exchanges[i].Early, stalled)
		s.finishRead(c, s.Written.Find(c.request.ID))
	}
	s.Recorder.Requests(b.outcomes)
}

// finishRead notes whether the key existed and whether the reply agreed, and passes the reply
// on if the run writes the key. Otherwise key is nil.
func (s *sender) finishRead(c *call, key *writes.Key) {
	o, reply, route := &c.outcome, &c.reply, c.request.Route
	planned := !s.Plan.Workloads[o.Workload].Absent
	existed := planned && len(c.request.ID) > 0
	if key != nil && key.ComesAndGoes {
		existed = key.ExistedThroughout(o.Sent, o.Ended)
		// The request allowed for absence, so the target's client has insisted on neither a value nor a status.
		o.NoValue = existed && !o.Degraded && reply.Class() == target.OK && !c.request.Head && !reply.HasValue && s.Plan.Reads[route].Value
		// A workload of existing keys should not be throttled, or be told "not found" before the delete.
		refused := planned && (existed && reply.NotFound() || reply.Class() == target.Throttled)
		if refused && o.Fate == results.Answered && !s.Reads[route].Lists(reply) {
			o.Fate, o.Cause, o.Marks = results.Unexpected, reply.StatusText(), results.Marks{}
		}
	}
	o.Gone, o.Created = planned && !existed, existed && !planned
	o.FalseAbsent = existed && reply.NotFound()
	o.Found = existed && o.Fate == results.Answered && !o.FalseAbsent && !o.Degraded
	if key != nil {
		s.OnRead(key, route, reply, o.Sent, o.Ended)
	}
}

// write sends a workload's write, once the key's earlier writes allow.
func (s *sender) write(c *call, now time.Duration) {
	key, o := s.Written.Find(c.request.ID), &c.outcome
	var w results.Write
	defer s.readBack(c, key, &w) // last of all, so that it holds up no other write
	defer key.AwaitTurn(c.request.Route)()
	defer s.Recorder.Request(o)

	turn := s.Clock.Now()
	write := s.beginWrite(c, key, turn-now)
	if write == nil {
		return
	}
	w = results.Write{Number: int(s.writesSent.Add(1)), Key: key.ID, Workload: o.Workload, Value: write.Value, Original: write.Original, Due: o.Due, Sent: s.Clock.Now(), Outcome: results.Uncertain}
	// Waiting for the journal is the generator's own lag. Waiting for the key's previous write is the target's latency.
	now += w.Sent - turn
	w.Lag = now - o.Due
	s.Recorder.Write(w)
	s.OnWriteSent(key, w)
	stalledBefore := s.stalls.total(w.Sent)
	raw := write.Send(&c.request, &c.reply)
	ended := s.Clock.Now()
	stalled := s.stalls.total(ended) - stalledBefore
	w.Sent += c.reply.Setup
	write.Verify(s.Clock, &w, &c.reply, raw)
	s.setOutcome(c, w.Sent, ended, stalled)
	o.Sent = now

	w.Ended, w.Version, w.Cause = o.Ended, c.reply.Version, c.reply.Cause
	c.leaveOutOwnTime()
	write.End(&w, &c.reply)
	s.Recorder.Write(w)
	s.OnWriteEnded(key, w)
}

// beginWrite gives the request its value, or sets the outcome of a write that must not be sent and returns nil.
func (s *sender) beginWrite(c *call, key *writes.Key, waited time.Duration) *writes.Write {
	o := &c.outcome
	switch blocked := key.Blocked(); {
	case blocked != "":
		o.Fate, o.Cause = results.Dropped, blocked
		return nil
	case waited > s.Timeout:
		o.Fate, o.Cause = results.Dropped, "key's earlier writes too slow"
		return nil
	case s.Stop.Fired():
		o.Fate, o.Cause = results.Lost, "run stopped"
		return nil
	}
	write, err := key.Begin(&c.request)
	switch {
	case errors.Is(err, writes.ErrValuesUsedUp):
		o.Fate, o.Cause = results.Lost, err.Error()
	case err != nil:
		s.Stop.Fire(err.Error())
		o.Fate, o.Cause = results.Lost, "run stopped"
	}
	return write
}

// readBack follows an acknowledged write with its workload's read, as the writer and its persona.
// It is never repeated: a second try would hide what the writer saw at first.
func (s *sender) readBack(c *call, key *writes.Key, w *results.Write) {
	read := c.lane.ReadBack
	if read == nil || w.Outcome != results.Acknowledged {
		return
	}
	if read.NeedsVersion && !w.Version.Known {
		w.ReadBack = &results.Readout{Sent: w.Ended, Ended: w.Ended, Problem: "not sent, since the write's reply had no version"}
	} else {
		request := c.request
		request.ReadsBack = c.request.Route + 1
		request.Route, request.Write, request.Version, request.Query = read.Route, false, w.Version.Number, nil
		request.AsWriter = true
		w.ReadBack = new(key.Readout(s.Clock, &request))
	}
	s.Recorder.Write(*w)
}
