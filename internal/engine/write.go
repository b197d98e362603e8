package engine

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/clock"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// write sends a workload's write. Unless the route extracts a version that orders
// them, a key's writes go one at a time. Absence has no version.
func (s *sender) write(now time.Duration) {
	r, o := s.run, &s.outcome
	key := r.written.byID[string(s.request.ID)]
	u := key.use(s.request.Route)
	if err := r.journalOriginal(key, u); err != nil {
		r.stop.Fire(err.Error())
	} else if r.journal != nil {
		now = r.clock.Now() // the wait for the disk is the generator's own lag
	}
	versioned := r.profile.Target.Writes[u.name].Version != nil && !key.comesAndGoes
	var w results.Write
	defer s.readBack(key, &w) // last of all, so that it holds up no other write
	if !versioned {
		defer key.awaitTurn(r.clock).Fire()
	}
	defer r.recorder.Request(o)

	value, ok := s.claimValue(key, u, now)
	if !ok {
		return
	}
	s.request.Value = []byte(value)
	w = results.Write{
		Number: int(r.writes.Add(1)), Key: key.id, Workload: o.Workload, Value: results.NewValue(value),
		Due: o.Due, Sent: r.clock.Now(), Lag: now - o.Due, Outcome: results.Uncertain,
	}
	w.Value.Absent = u.effect == target.Delete
	r.recorder.Write(w)
	r.looker.note(key, w)
	ended := key.trackPresence(u.effect)
	s.exchange(w.Sent)
	o.Sent = now // the wait for the key's previous write is the target's time, not lag

	w.Ended, w.Version, w.Cause = o.Ended, s.reply.Version, s.reply.Cause
	switch {
	case s.reply.Fate == results.Answered:
		w.Outcome = results.Acknowledged
	case s.reply.Unsent, s.reply.Status/100 == 4:
		w.Outcome = results.Refused
	}
	ended(&w)
	r.recorder.Write(w)
	r.looker.note(key, w)
	if w.Outcome == results.Refused {
		return
	}
	key.mu.Lock()
	u.changed, u.uncertain = true, u.uncertain || w.Outcome == results.Uncertain
	u.noteAcknowledged(w)
	key.blocked = key.blocked || w.Outcome == results.Uncertain && !versioned
	key.mu.Unlock()
	r.closer.follow(key, w.Ended)
}

// awaitTurn waits for the key's earlier writes. Firing the result lets the next one go.
func (k *writtenKey) awaitTurn(c clock.Clock) clock.Event {
	done := c.NewEvent()
	k.mu.Lock()
	previous := k.previous
	k.previous = done
	k.mu.Unlock()
	if previous != nil {
		previous.Wait(clock.Forever)
	}
	return done
}

// claimValue returns the value to write, or sets the outcome of a write that must not be sent.
func (s *sender) claimValue(key *writtenKey, u *use, started time.Duration) (string, bool) {
	r, o := s.run, &s.outcome
	key.mu.Lock()
	defer key.mu.Unlock()
	switch waited := r.clock.Now() - started; {
	case key.blocked:
		o.Fate, o.Cause = results.Dropped, "key's earlier write unanswered"
	case waited > r.profile.Target.Timeout:
		o.Fate, o.Cause = results.Dropped, "key's earlier writes too slow"
	case r.stop.fired():
		o.Fate, o.Cause = results.Lost, "run stopped"
	default:
		if value, ok := key.nextValue(u); ok {
			return value, true
		}
		o.Fate, o.Cause = results.Lost, "write values used up"
	}
	return "", false
}
