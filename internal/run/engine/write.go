package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/results"
)

// write sends a workload's write, once the key's earlier writes allow.
func (s *sender) write(now time.Duration) {
	r, o := s.run, &s.outcome
	key := r.written.Find(s.request.ID)
	var w results.Write
	defer s.readBack(key, &w) // last of all, so that it holds up no other write
	defer key.AwaitTurn(s.request.Route)()
	defer r.recorder.Request(o)

	turn := r.clock.Now()
	write := s.beginWrite(key, turn-now)
	if write == nil {
		return
	}
	w = results.Write{Number: int(r.writes.Add(1)), Key: key.ID, Workload: o.Workload, Value: write.Value, Due: o.Due, Sent: r.clock.Now(), Outcome: results.Uncertain}
	// The wait for the journal is the generator's own lag. That for the key's previous write is the target's time.
	now += w.Sent - turn
	w.Lag = now - o.Due
	r.recorder.Write(w)
	r.looker.note(key, w)
	s.exchange(w.Sent)
	o.Sent = now

	w.Ended, w.Version, w.Cause = o.Ended, s.reply.Version, s.reply.Cause
	write.End(&w, &s.reply)
	r.recorder.Write(w)
	r.looker.note(key, w)
	if w.Outcome != results.Refused {
		r.closer.follow(key, w.Ended)
	}
}

// beginWrite gives the request its value, or sets the outcome of a write that must not be sent and returns nil.
func (s *sender) beginWrite(key *writes.Key, waited time.Duration) *writes.Write {
	r, o := s.run, &s.outcome
	switch blocked := key.Blocked(); {
	case blocked != "":
		o.Fate, o.Cause = results.Dropped, blocked
		return nil
	case waited > r.profile.Target.Timeout:
		o.Fate, o.Cause = results.Dropped, "key's earlier writes too slow"
		return nil
	case r.stop.fired():
		o.Fate, o.Cause = results.Lost, "run stopped"
		return nil
	}
	write, err := key.Begin(&s.request)
	switch {
	case errors.Is(err, writes.ErrValuesUsedUp):
		o.Fate, o.Cause = results.Lost, err.Error()
	case err != nil:
		r.stop.Fire(err.Error())
		o.Fate, o.Cause = results.Lost, "run stopped"
	}
	return write
}

// readBack follows an acknowledged write with its workload's read, from the same sender.
// It is never repeated: a second try would hide what the writer saw at first.
func (s *sender) readBack(key *writes.Key, w *results.Write) {
	r := s.run
	name := r.Plan.Workloads[w.Workload].ReadBack
	if name == "" || w.Outcome != results.Acknowledged {
		return
	}
	config := r.profile.Target
	if !w.Version.Known && config.NeedsOf(name, r.profile.TargetInputs()).Version {
		w.ReadBack = &results.Readout{Sent: w.Ended, Ended: w.Ended, Problem: "not sent, since the write's reply had no version"}
	} else {
		request := s.request
		request.Query = nil
		request.Route, request.Write, request.Version = slices.Index(config.ReadNames(), name), false, w.Version.Number
		w.ReadBack = new(key.Readout(r.clock, &request))
	}
	r.recorder.Write(*w)
}
