package writes

import (
	"fmt"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// A key is polled after firstPoll, and then ever more rarely, up to maxPoll.
	firstPoll = 20 * time.Millisecond
	maxPoll   = time.Second
	// A restore that was acknowledged and does not show is sent again after resendAfter, and then ever more rarely.
	resendAfter = 2 * time.Second
	// sendBlindAfter failing reads, the restore goes out anyway: the written value may be what makes them fail.
	sendBlindAfter = 3 * time.Second
	// clockTick lets a timestamp in whole seconds change again at the restore.
	clockTick = 1100 * time.Millisecond
)

// restore puts one original back: it reads, sends what the read calls for, and reads again, until the original is proven or time is up.
type restore struct {
	key      *Key
	original *original

	sends, answers int
	// accepted is set once the target has taken a send, and mayHaveLanded once it has not certainly refused one.
	accepted, mayHaveLanded bool
	// lastAnswer is what the last send got.
	lastAnswer string
	// seenAtSend counts the writes that had been seen by then. One more is a write that has landed since.
	seenAtSend int
	// repair has the damaged fields that go with each send.
	repair []change
	// keptErr is set if the kept reply could not be read back, so that damage may have gone unseen.
	keptErr error

	lastSent, nextSend, deadline, pause time.Duration
	// The client gives up on a target that fails every request. These are for one that fails only this key's.
	failedReads, failedSends failureStreak
}

// failureStreak is a run of failures that waiting might cure.
type failureStreak struct {
	count        int
	since, until time.Duration
}

func (s *failureStreak) note(failed bool, now time.Duration) {
	switch {
	case !failed:
		*s = failureStreak{}
	case s.count == 0:
		*s = failureStreak{1, now, now}
	default:
		s.count, s.until = s.count+1, now
	}
}

// isPersistent also takes several attempts, since among many keys one key's turns can lie far apart.
func (s *failureStreak) isPersistent() bool { return s.count >= 5 && s.until-s.since > maxOutage }

func newRestore(k *Key, o *original) *restore {
	r := &restore{key: k, original: o, deadline: clock.Forever, pause: firstPoll}
	if last := len(k.writes) - 1; len(o.changed) > 0 && last >= 0 {
		r.nextSend = min(k.writes[last].ended, k.keys.now()) + clockTick
	}
	return r
}

// keyState is what one round of reads showed.
type keyState struct {
	at    time.Duration
	holds holding
	// check is the route that says so, and reading what it showed.
	check   *check
	reading reading
	// proven is set if the original was read on a route that has shown a write, or if none has.
	proven bool
	damage []change
}

// step returns when the next one is due. That is clock.Forever if the key waits only for the last round.
func (r *restore) step(c *setupClient, lastRound bool) (next time.Duration) {
	k, o := r.key, r.original
	s := r.readState(c)
	if r.planSend(s) {
		r.send(c, s)
		s = r.readState(c)
	}
	settledAt, anyUnanswered := k.settledAt(o)
	if r.mayDamageUnseen() {
		settledAt = max(settledAt, r.lastSent+k.maxDelay(o))
	}
	_, unreadable := c.givenUp(false)
	unreadable = unreadable || r.failedReads.isPersistent()
	switch {
	case r.isDone(s) && s.at < settledAt:
	case r.isDone(s) && anyUnanswered && !lastRound:
		return clock.Forever
	case r.isDone(s) && r.keptErr != nil:
		r.fail(s)
	case r.isDone(s):
		r.succeed()
	case s.reading.transient && !unreadable:
	case s.reading.transient && r.sends == 0 && k.disputedBy(o) == nil:
		r.send(c, s)
		r.fail(s)
	case s.reading.transient, s.at >= max(r.deadline, settledAt):
		r.fail(s)
	}
	next, r.pause = k.keys.now()+r.pause, min(2*r.pause, maxPoll)
	return next
}

// mayDamageUnseen reports whether the restore may not have landed yet, and could damage other fields when it does.
// That is so if no write has been seen to come and go, or if an earlier process has repaired the key.
func (r *restore) mayDamageUnseen() bool {
	o := r.original
	if !r.mayHaveLanded || o.anyShown() && !o.damaged {
		return false
	}
	body := o.reply.loaded().body
	return o.reply != nil && (!isJSON(body) || len(fieldsOf(body)) > 1)
}

func (r *restore) isDone(s keyState) bool {
	o := r.original
	if len(s.damage) > 0 || s.holds == holdsUnknown {
		return false
	}
	if o.leaveAsIs {
		return true
	}
	if s.holds == holdsOriginal && r.needsNoSend(s) {
		return true
	}
	// Where no route has shown a write, a copy that is behind would show the original too. Then the restore must at least have been accepted.
	convincing := r.accepted || o.anyShown() || r.answers > 0 && !r.key.mayHaveLanded(o, func(results.Value) bool { return true })
	return s.holds == holdsOriginal && s.proven && r.sends > 0 && convincing
}

// needsNoSend reports whether the original that was read cannot be an old copy's. Another restore could then only do harm.
func (r *restore) needsNoSend(s keyState) bool {
	k, o := r.key, r.original
	if k.keys.targetIsCache() && !o.unconditional {
		// An entry that would have ended by now is put back if a write may have cut its life short.
		return !s.reading.absent || !k.mayHaveExpired()
	}
	return k.keys.keepAsIs || o.damaged || r.nothingWasSent() || o.hasSource && o.checks[0].shown
}

// nothingWasSent reports whether every write failed before it left, as when its form could not be fetched.
func (r *restore) nothingWasSent() bool {
	o, writes := r.original, r.key.writes
	// A request that goes before a write may itself have changed the key.
	prepared := slices.ContainsFunc(o.routes, func(via *route) bool { return len(via.Before) > 0 })
	return !prepared && len(writes) > 0 && !slices.ContainsFunc(writes, func(w sentWrite) bool { return w.answer != unsent || w.seen })
}

func (o *original) anyShown() bool {
	return slices.ContainsFunc(o.checks, func(c *check) bool { return c.shown })
}

// readState reads the source of truth, and the other routes too if that alone proves nothing.
func (r *restore) readState(c *setupClient) keyState {
	k, o := r.key, r.original
	at := k.keys.now()
	read := func(check *check) keyState {
		reading := k.read(c, check.route)
		return keyState{at: at, check: check, reading: reading, holds: k.classify(o, check, reading)}
	}
	var states []keyState
	for _, check := range o.checks {
		one := read(check)
		states = append(states, one)
		settledAt, _ := k.settledAt(o)
		if o.isSource(check) && (one.holds != holdsOriginal || o.unconditional || check.shown && at >= settledAt) {
			break
		}
	}
	s := r.decide(states)
	r.failedReads.note(s.reading.transient, s.at)
	switch {
	case s.holds == holdsOther && r.isOthersValue(s):
		_ = k.adopt(o, s.check, s.reading) // if the journal cannot take it, undo finds the value out again
	case s.holds == holdsOther, s.holds == holdsWritten:
		o.leaveAsIs = false
	}
	if document := o.documentCheck(); o.reply != nil && (s.holds == holdsOriginal || o.leaveAsIs && s.holds == holdsOther) {
		i := slices.IndexFunc(states, func(one keyState) bool { return one.check == document })
		if i < 0 {
			i, states = len(states), append(states, read(document))
		}
		if states[i].holds == s.holds && !k.keys.keepAsIs {
			kept, err := o.reply.document()
			s.damage, r.keptErr = k.damage(o, kept, states[i].reading, r.repair), err
		}
	}
	return s
}

// decide picks the read that decides. A source of truth does, unless it shows the original without ever having shown a write:
// it may then be a copy that is behind, and the routes that have shown one decide.
func (r *restore) decide(states []keyState) keyState {
	o := r.original
	if first := states[0]; o.hasSource && (first.holds != holdsOriginal || first.check.shown) {
		first.proven = true
		return first
	}
	if o.anyShown() {
		states = slices.DeleteFunc(slices.Clone(states), func(s keyState) bool { return !s.check.shown })
	}
	for _, holds := range []holding{holdsOriginal, holdsOther, holdsWritten} {
		if at := slices.IndexFunc(states, func(s keyState) bool { return s.holds == holds }); at >= 0 {
			states[at].proven = true
			return states[at]
		}
	}
	return states[0]
}

// isOthersValue reports whether someone else wrote the value. It may instead be what the store made of a restore, this one or an earlier process's.
func (r *restore) isOthersValue(s keyState) bool {
	k, o := r.key, r.original
	switch {
	case k.keys.targetIsCache(), k.keys.keepAsIs:
		return true
	case r.mayHaveLanded && !o.leaveAsIs, o.unexplained != nil && *o.unexplained == k.keys.redacted(s.reading.recorded()), k.keys.resumed && o.isMangledOriginal(s.reading):
		return false
	}
	return k.isOthersValue(o, s.check)
}

// planSend reports whether to send the restore now, and adds any new damage to it.
func (r *restore) planSend(s keyState) bool {
	k, o := r.key, r.original
	now := k.keys.now()
	sent := covering(r.repair)
	fresh := slices.DeleteFunc(slices.Clone(s.damage), func(c change) bool { return sent(c.path) })
	// One field that the request surely changed shows that it replaces more than its value. Without
	// one, the changes could be someone else's, and a repair would overwrite them.
	repairs := slices.ContainsFunc(fresh, func(c change) bool { return c.ours && (!o.leaveAsIs || c.path != wholeText) })
	switch {
	case repairs && s.holds == holdsOriginal && (r.sends > 0 || o.leaveAsIs || r.needsNoSend(s)):
		r.repair, r.answers, r.deadline = append(r.repair, fresh...), 0, clock.Forever
		r.noteDamage(r.repair)
		return true
	case s.holds == holdsOther, o.leaveAsIs && len(r.repair) == 0:
		if r.deadline == clock.Forever {
			r.deadline = now
		}
		return false
	case r.sends == 0 && k.disputedBy(o) != nil:
		r.deadline = min(r.deadline, now+k.maxDelay(o)) // a source that is only behind may yet show the write
		return false
	case s.reading.transient && now-r.failedReads.since < sendBlindAfter:
		return false
	case r.sends > 0 && s.holds == holdsWritten && k.countSeen(o) > r.seenAtSend:
		r.answers, r.deadline = 0, clock.Forever
		return true
	case r.isDone(s), s.holds == holdsOriginal && r.accepted && len(r.repair) == 0:
		return false
	case s.holds == holdsOriginal && len(r.repair) == 0 && r.needsNoSend(s):
		r.deadline = min(r.deadline, now+k.maxDelay(o))
		return false
	}
	return now >= r.nextSend && now < r.deadline
}

func (k *Key) countSeen(o *original) (n int) {
	for _, w := range k.writes {
		if w.original == o && w.seen {
			n++
		}
	}
	return n
}

// send does what it takes to get from what was read to the original.
func (r *restore) send(c *setupClient, s keyState) {
	k, o := r.key, r.original
	r.sends, r.seenAtSend, r.lastSent = r.sends+1, k.countSeen(o), k.keys.now()
	reply := target.Reply{} // an answer, if nothing needs sending
	updates, creates := o.usedRoutesThat(target.Update), o.usedRoutesThat(target.Create)
	switch gone := s.reading.absent && s.holds != holdsUnknown; {
	case o.absent:
		// A create that was refused may have met someone else's key, hidden from reads as a draft is.
		if s.holds == holdsWritten || k.mayHaveLanded(o, func(v results.Value) bool { return !v.Absent }) {
			reply = r.request(c, o.usedRoutes[0], nil)
		}
	case len(creates) > 0 && len(updates) == 0 && !gone && (s.holds == holdsWritten || len(s.damage) > 0 && len(r.repair) > 0):
		reply = r.replace(c, creates[0])
	case len(creates) > 0 && (gone || s.holds != holdsWritten && len(r.repair) == 0 && k.mayHaveLanded(o, isAbsent)):
		reply = r.create(c, creates[0])
		if gone || isTransient(&reply) {
			break
		}
		fallthrough
	default:
		for _, via := range updates {
			// Of several answers, a failure is the one that counts.
			if answer := r.request(c, via, r.repair); via == updates[0] || reply.Fate == results.Answered {
				reply = answer
			}
		}
	}
	r.noteAnswer(c, &reply)
	if s.holds == holdsWritten && !o.isSource(s.check) {
		k.purge(c, s.check) // its cache would hide the restore
	}
}

// isPrecaution reports whether the target turned down every write, and no route has shown one.
// A restore that is throttled too is then one more refusal, and not worth waiting for.
func (r *restore) isPrecaution() bool {
	o := r.original
	return !o.unconditional && len(r.repair) == 0 && !r.mayHaveLanded && len(r.key.writes) > 0 && !r.key.mayHaveLanded(o, func(results.Value) bool { return true })
}

func (r *restore) noteAnswer(c *setupClient, reply *target.Reply) {
	now := r.key.keys.now()
	_, unwritable := c.givenUp(true)
	failed := isTransient(reply) && (reply.Class() != target.Throttled || !r.isPrecaution())
	r.failedSends.note(failed, now)
	switch {
	case failed && (unwritable || r.failedSends.isPersistent()):
		r.deadline = min(r.deadline, now)
	case failed:
		// The time to be read back has not begun. The client gives up on a target that stays down.
		r.nextSend = now + r.pause
		if r.answers == 0 {
			r.deadline = clock.Forever
		}
	default:
		if r.answers == 0 {
			r.deadline = now + r.key.maxDelay(r.original)
		}
		r.nextSend, r.pause = now+resendAfter<<min(r.answers, 8), firstPoll
		r.answers++
		// A redirect after a save is usual, and a conflict means that the key is there.
		class := reply.Class()
		r.accepted = r.accepted || reply.Fate == results.Answered || class == target.Redirected || class == target.NotModified ||
			class == target.Conflict && len(r.original.usedRoutesThat(target.Create)) > 0
	}
}

func (r *restore) succeed() {
	k, o := r.key, r.original
	unproven := !o.anyShown() && slices.ContainsFunc(k.writes, func(w sentWrite) bool { return w.original == o && w.answer == acknowledged })
	o.outcome = verified
	if unproven || len(r.repair) > 0 {
		o.outcome = &outcome{ended: true, repaired: pathsOf(r.repair), unproven: unproven}
	}
	o.pending, o.inJournal = false, false
	if k.keys.journal != nil {
		for _, via := range o.usedRoutes {
			k.keys.journal.Restored(journal.KeyID{ID: k.ID, Route: via.name}, o.byOthers)
		}
	}
}

func (r *restore) fail(s keyState) {
	k, o := r.key, r.original
	route, held := k.keys.nameOf(s.check), fmt.Sprintf("%q", k.keys.forReport(s.reading.recorded().Text))
	if s.reading.absent {
		held = "nothing"
	}
	var why string
	switch other := k.disputedBy(o); {
	case other != nil && r.sends == 0:
		why = fmt.Sprintf("no restore was sent, since %s never showed the write and may hold another field; the route %s did show it, and had %q before; "+
			"put the key right by hand and run undo --keep, and make both name the same field", k.keys.nameOf(o.checks[0]), k.keys.nameOf(other), k.keys.forReport(other.before.Text))
	case len(s.damage) > 0:
		why = fmt.Sprintf("its value is back, but the write also changed %s, and that could not be repaired; if the system does that itself, list it under the route's ignore, and accept it this once with undo --keep", listFields(pathsOf(s.damage)))
		r.noteDamage(slices.Concat(r.repair, s.damage))
	case r.keptErr != nil && r.isDone(s):
		why = "its value is back, but its other fields were not checked, since the reply that was kept could not be read: " + r.keptErr.Error()
	case s.holds == holdsUnknown:
		why = fmt.Sprintf("it could not be read back on the route %s: %s", route, s.reading.problem)
	case s.holds == holdsOther:
		why = fmt.Sprintf("the route %s shows %s, which this run did not send; it may be someone else's value, or what the store made of one of ours; if it is theirs, undo --keep leaves it", route, held)
		k.note(o, journal.Note{Unexplained: new(k.keys.redacted(s.reading.recorded()))})
	case s.holds == holdsWritten:
		why = fmt.Sprintf("the route %s still shows %s", route, held)
	default:
		why = "no route has shown the write, so reading the original proves nothing; if it is right, say so with undo --keep"
	}
	if r.lastAnswer != "" && (len(s.damage) == 0 || len(r.repair) > 0) {
		why += "; the restore got " + r.lastAnswer
	}
	o.pending, o.outcome = false, &outcome{ended: true, left: why, needsReply: len(s.damage) > 0}
}

// noteDamage puts the damaged fields in the journal, so that a later undo checks them too.
func (r *restore) noteDamage(damage []change) {
	compared := &journal.Compared{Changed: map[string]string{}, Damaged: true}
	for _, c := range damage {
		compared.Changed[c.path] = c.fingerprint()
	}
	r.key.note(r.original, journal.Note{Compared: compared})
}
