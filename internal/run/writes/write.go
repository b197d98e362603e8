package writes

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/forms"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// maxReserved bounds the values that the journal is told of at once. Their number doubles up to this,
// so that a key that is written often seldom waits for the disk, and one that is written once has one value.
const maxReserved = 256

// ErrValuesUsedUp means that a key has had every value of its route's range.
var ErrValuesUsedUp = errors.New("write values used up")

// sentWrite is a write that may have reached the target.
type sentWrite struct {
	value results.Value
	// original is what takes it back, or nil.
	original    *original
	sent, ended time.Duration
	answer      answer
	// seen is set once any route has shown it, and verbatim if one did so just as it was sent.
	seen, verbatim bool
}

func (w sentWrite) mayHaveLanded() bool {
	return w.seen || w.answer == acknowledged || w.answer == unanswered
}

// answer is what the target said to a write. None of them proves what it did.
type answer uint8

const (
	unanswered answer = iota
	acknowledged
	refused
	unsent
)

// blockage is why a key takes no more writes.
type blockage uint8

const (
	notBlocked blockage = iota
	writeUnanswered
	changedByOthers
	valueUnexplained
)

var blockageTexts = [...]string{
	writeUnanswered:  "key's earlier write unanswered",
	changedByOthers:  "key changed by someone else",
	valueUnexplained: "key holds a value that is not explained",
}

// Write is one write on its way.
type Write struct {
	// Value is what it puts in.
	Value results.Value
	// Original is what the source of truth held, on the first write of a route to a key.
	Original *results.Value

	key   *Key
	use   *routeUse
	index int
	// presence is what was known of the key before a delete.
	presence presence
	answer   keptAnswer
}

// overlaps reports whether a route's writes may overlap, which takes a version to order them. Absence has no version.
func (k *Key) overlaps(u *routeUse) bool { return u.route.Version != nil && !k.ComesAndGoes }

// AwaitTurn waits for the key's earlier writes, unless they may overlap. Calling the result lets the next one go.
func (k *Key) AwaitTurn(route int) (end func()) {
	if k.overlaps(k.use(route)) {
		return func() {}
	}
	done := k.keys.system.Clock.NewEvent()
	k.mu.Lock()
	previous := k.previous
	k.previous = done
	k.mu.Unlock()
	if previous != nil {
		previous.Wait(clock.Forever)
	}
	return func() {
		done.Fire()
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.previous == done {
			k.previous = nil
		}
	}
}

// Blocked says why the key takes no more writes. It is empty if writes are allowed.
func (k *Key) Blocked() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return blockageTexts[k.blockedBy]
}

// Begin gives a write request its value. It returns once the journal has what is needed to take the write back, should the run be killed.
func (k *Key) Begin(request *target.Request) (*Write, error) {
	u := k.use(request.Route)
	next, err := k.nextValue(u)
	if err != nil {
		return nil, err
	}
	next.into(request)
	w := &Write{Value: u.recorded(next), key: k, use: u}
	k.mu.Lock()
	defer k.mu.Unlock()
	w.index, w.presence = len(k.writes), k.presence
	k.writes = append(k.writes, sentWrite{value: w.Value, original: u.original, sent: k.keys.now(), ended: clock.Forever})
	if u.original != nil {
		u.original.pending, u.original.leaveAsIs = true, false
		if !u.begun && !u.original.absent && !k.keys.targetIsCache() {
			w.Original = new(u.original.recorded())
		}
	}
	u.begun = true
	if w.Value.Absent {
		k.presence.known = false
	}
	return w, nil
}

func (u *routeUse) recorded(v value) results.Value {
	if u.route.Does() == target.Delete {
		return results.Value{Absent: true}
	}
	return v.recorded()
}

// nextValue passes over any value that the key was seen to hold before.
func (k *Key) nextValue(u *routeUse) (value, error) {
	k.journalMu.Lock()
	defer k.journalMu.Unlock()
	for {
		if len(u.ready) == 0 {
			if err := k.reserve(u); err != nil {
				return value{}, err
			}
		}
		next := u.ready[0]
		u.ready = u.ready[1:]
		if len(u.ready) == 0 {
			u.ready = nil // or it would keep the spent values alive
		}
		// Someone else may have written this very value since it was reserved.
		if u.route.Does() == target.Delete || !k.isOriginal(next.recorded()) {
			return next, nil
		}
	}
}

func (k *Key) isOriginal(v results.Value) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Contains(k.before, v) || slices.ContainsFunc(k.originals, func(o *original) bool { return o.recorded() == v })
}

// reserve draws the use's next values, and puts them in the journal with the original.
func (k *Key) reserve(u *routeUse) error {
	count := 1
	if u.route.Does() == target.Update && k.keys.journal != nil {
		count = int(max(u.reserved, 1))
	}
	var drawn []value
	var note journal.Note
	for len(drawn) < count {
		next, ok := k.draw(u)
		if !ok {
			break
		}
		drawn, note.Writing = append(drawn, next), append(note.Writing, u.recorded(next))
	}
	if len(drawn) == 0 {
		return ErrValuesUsedUp
	}
	k.requireRestoreRoute(u)
	if err := k.save(u.original, note); err != nil {
		return err
	}
	u.ready, u.reserved = drawn, min(u.reserved+int32(len(drawn)), maxReserved)
	return nil
}

// requireRestoreRoute makes sure that the restore sends the route which takes the use back.
func (k *Key) requireRestoreRoute(u *routeUse) {
	o := u.original
	if o == nil {
		return
	}
	restoreVia := cmp.Or(k.restoreRoute(u), o.routes[0])
	k.mu.Lock()
	defer k.mu.Unlock()
	if !slices.Contains(o.usedRoutes, restoreVia) {
		o.usedRoutes, o.inJournal = append(slices.Clone(o.usedRoutes), restoreVia), false
	}
}

func (k *Key) draw(u *routeUse) (value, bool) {
	if u.route.Does() == target.Delete {
		return value{}, true
	}
	for {
		next, ok := u.values.next()
		if !ok || !k.isOriginal(next.recorded()) && k.markDrawn(u, next.recorded()) {
			return next, ok
		}
	}
}

// markDrawn keeps a key's routes from writing each other's values: one route alone never repeats itself.
// An earlier run's values are passed over too, unless the range is one that could run out.
func (k *Key) markDrawn(u *routeUse, v results.Value) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.drawn[v] || k.earlierValues[v] && !u.values.bounded {
		return false
	}
	if len(k.uses) > 1 {
		k.drawn = withValue(k.drawn, v)
	}
	return true
}

// End fills in the record's outcome from the reply.
func (w *Write) End(record *results.Write, reply *target.Reply) {
	k, u, answered := w.key, w.use, unanswered
	switch {
	case reply.Fate == results.Answered:
		answered, record.Outcome = acknowledged, results.Acknowledged
	case reply.Unsent:
		answered, record.Outcome, record.Unsent = unsent, results.Refused, true
	case reply.Class().IsRefusal():
		answered, record.Outcome = refused, results.Refused
	default:
		record.Outcome = results.Uncertain
	}

	k.mu.Lock()
	sent := &k.writes[w.index]
	sent.answer, sent.ended = answered, k.keys.now()
	u.changed, u.uncertain = u.changed || record.Outcome != results.Refused, u.uncertain || answered == unanswered
	if answered == unanswered && !k.overlaps(u) {
		k.blockedBy = writeUnanswered // it could land after the next one
	}
	if answered == acknowledged {
		u.latest = later(u.latest, &acknowledgedWrite{Summarize(record), w.answer})
	}
	switch does := u.route.Does(); {
	case does == target.Create && answered == acknowledged:
		k.presence.known, k.presence.since = true, record.Ended
	case does == target.Delete && record.Outcome == results.Refused:
		k.presence = w.presence
	}
	k.mu.Unlock()

	if u.values.isString && forms.Number(w.Value.Text) != nil && reply.Class() == target.Invalid {
		u.route.refusedString.Store(true)
	}
	if k.ComesAndGoes && record.Outcome == results.Refused {
		// Or the watchdog would delete a key that was someone else's all along.
		k.note(u.original, journal.Note{Refused: &w.Value})
	}
	if g := k.keys.guard; g != nil {
		g.afterWrite(w, answered, reply)
	}
}

// later picks the write that the audit waits for. Of two that nothing puts in order, that is the one sent later. Either may be nil.
func later(a, b *acknowledgedWrite) *acknowledgedWrite {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	x, y := a.Write(), b.Write()
	if y.NewerThan(&x) || !x.NewerThan(&y) && y.Number > x.Number {
		return b
	}
	return a
}

// presence is what the run knows of a key that it creates or deletes. The key is known to exist from
// preflight or its create's acknowledgement, until its delete is sent.
type presence struct {
	known bool
	// until is when a follower, which is not told of writes, can no longer be sure that the key exists.
	since, until time.Duration
}

// ExistedThroughout reports whether the key is known to have existed for the whole of a read.
func (k *Key) ExistedThroughout(sent, ended time.Duration) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.presence.known && k.presence.since < sent && ended < k.presence.until
}

// ExistenceUnknownFrom has the key's existence count as unknown from the given time on. It is for use before the load.
func (k *Key) ExistenceUnknownFrom(at time.Duration) { k.presence.until = min(k.presence.until, at) }

func (k *Key) writeRequest(via *route, v value) *target.Request {
	request := k.Request(via.index)
	request.Write = true
	v.into(request)
	return request
}
