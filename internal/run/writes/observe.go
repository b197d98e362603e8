package writes

import (
	"bytes"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/forms"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// View is a key as one read route shows it.
type View struct {
	// Before is what preflight read.
	Before results.Observation
	// Restored is set if Before is a copy of an earlier run's write. It is what the route shows once that copy has gone.
	Restored *results.Observation
	// Watch records its reads. The run sets it.
	Watch *results.Watch

	// proves is set if the route can prove an original restored.
	proves bool
	// wasNull is set if the route showed no value before the run, so that a reply without one is the original.
	wasNull bool
	// hadOther is set once other has had a text.
	hadOther bool
	// shown is set once traffic has seen a write here, and later reads have nothing to add.
	shown atomic.Bool
	// other is the last value that traffic saw here and that was no write. The key's mu guards it.
	other string
}

// Observe records what a read showed of the key, and reports whether it showed anything.
// For a value that it has just seen, it neither parses nor allocates.
func (k *Key) Observe(route int, reply *target.Reply, sent, ended time.Duration) (results.Observation, bool) {
	seen := results.Observation{Sent: sent, Ended: ended}
	seen.Hit, seen.Miss = reply.ValueSource()
	switch {
	case k.ComesAndGoes && reply.NotFound():
		seen.Absent = true
	case reply.Fate == results.Answered && reply.HasValue:
		seen.Text, seen.Version = reply.Value, reply.Version
	case reply.Fate == results.Answered && reply.Class() == target.OK && !reply.Degraded && k.wasNull(route):
		seen.Text, seen.Version = nullText, reply.Version
	default:
		return seen, false
	}
	if v := k.Views[route]; v != nil {
		v.Watch.Observe(seen)
		if v.proves && !v.shown.Load() && (seen.Absent != v.Before.Absent || !bytes.Equal(seen.Text, v.Before.Text)) {
			k.noteTraffic(route, seen)
		}
	}
	return seen, true
}

func (k *Key) noteTraffic(route int, seen results.Observation) {
	k.mu.Lock()
	defer k.mu.Unlock()
	v := k.Views[route]
	if !seen.Absent && string(seen.Text) == v.other {
		return
	}
	v.other, v.hadOther = string(seen.Text), v.hadOther || len(seen.Text) > 0
	for _, o := range k.originals {
		c := o.checkOn(route)
		if c != nil && k.markSeen(o, c, reading{value: value{text: v.other}, absent: seen.Absent}) && c.shown {
			v.shown.Store(true)
		}
	}
}

// holding says whose value a read showed.
type holding uint8

const (
	// holdsUnknown is for a read that showed nothing.
	holdsUnknown holding = iota
	holdsOriginal
	holdsWritten
	// holdsOther is neither. It need not be someone else's: the store may have made it of a write.
	holdsOther
)

// classify says whose value a reading has, and notes any write that it shows.
func (k *Key) classify(o *original, c *check, r reading) holding {
	if r.problem != "" {
		return holdsUnknown
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	defer func() { c.wasAbsent = r.absent }()
	switch {
	case k.showsOriginal(o, c, r):
		return holdsOriginal
	case k.markSeen(o, c, r), o.unconditional, r.absent && k.mayHaveExpired():
		return holdsWritten
	}
	return holdsOther
}

// mayHaveExpired reports whether a cache's entry may have ended by the expiry that a write gave it.
// Otherwise one that has gone was invalidated or evicted, and bringing it back could make it stale.
func (k *Key) mayHaveExpired() bool {
	ttl, last := k.keys.profile.Target.TTL, len(k.writes)-1
	return ttl > 0 && last >= 0 && (k.keys.resumed || k.keys.now() >= k.writes[last].sent+ttl)
}

func (k *Key) showsOriginal(o *original, c *check, r reading) bool {
	if cache, isCache := k.keys.system.Target.(target.Cache); isCache {
		return cache.Restored(o.text, string(r.body))
	}
	switch {
	case o.absent || r.absent:
		return o.absent && r.absent
	case o.isComposite() && r.isComposite():
		return sameJSON(gjson.Parse(o.json), gjson.Parse(r.json))
	}
	return r.recorded() == o.recorded() || c.before != nil && r.recorded() == *c.before
}

// markSeen reports whether the reading is one of the key's writes. The key's mu must be held.
func (k *Key) markSeen(o *original, c *check, r reading) bool {
	at := k.writeShownBy(c, r)
	if at < 0 {
		return k.earlierValues[r.recorded()]
	}
	w := &k.writes[at]
	if w.original != o {
		return true
	}
	verbatim := w.value == r.recorded()
	if !c.shown || !w.seen {
		k.note(o, journal.Note{Shown: &journal.Shown{Route: k.keys.nameOf(c), Value: k.keys.redacted(r.recorded())}})
	}
	w.seen, w.verbatim, c.shown, c.verbatim = true, w.verbatim || verbatim, true, c.verbatim || verbatim
	if o.isSource(c) && c.before == nil {
		o.learnConversion(w.value.Text, r)
	}
	return true
}

// writeShownBy returns the index of the write that a reading shows, or -1.
func (k *Key) writeShownBy(c *check, r reading) int {
	shown, last := r.recorded(), -1
	for i, w := range slices.Backward(k.writes) {
		switch {
		case w.value != shown:
		case !shown.Absent:
			return i
		// All deletes look alike, so each time that the key goes away counts for the earliest that has not been seen.
		case last < 0, !c.wasAbsent && !w.seen, c.wasAbsent && !k.writes[last].seen:
			last = i
		}
	}
	if last >= 0 || shown.Absent {
		return last
	}
	// Only the latest writes can be showing. After a kill it is not known which of the reserved values those were.
	latest := 4
	if k.keys.resumed {
		latest = 2 * maxReserved
	}
	for i := len(k.writes) - 1; i >= max(len(k.writes)-latest, 0) && !k.writes[i].verbatim; i-- {
		written := k.writes[i].value.Text
		if forms.IsRounded(shown.Text, written) || !c.verbatim && forms.IsConverted(r.text, written) {
			return i
		}
	}
	return -1
}

// learnConversion notices a store that shows a number in another unit or spelling than it takes.
// Sending the original back as it was read would then store something else.
func (o *original) learnConversion(written string, r reading) {
	ratio, original := forms.UnitRatio(written, r.text), forms.Number(o.text)
	sentAsNumber := !slices.ContainsFunc(o.routes, func(r *route) bool { return r.Values == target.Values{} })
	respelt := sentAsNumber && r.isString() && r.text != written
	if ratio == nil || original == nil || ratio.Cmp(forms.PowerOfTen(0)) == 0 && !respelt {
		return
	}
	original.Mul(original, ratio)
	places, _ := original.FloatPrec()
	o.converted = &value{text: original.FloatString(places)}
}

// isMangledOriginal reports whether a reading looks like the original after a store has cut, rounded or converted it.
func (o *original) isMangledOriginal(r reading) bool {
	if forms.Number(r.text) != nil && forms.Number(o.text) != nil {
		return forms.IsRounded(r.text, o.text) || forms.IsConverted(r.text, o.text)
	}
	shown := forms.LettersAndDigits(r.text)
	return !r.absent && !o.absent && strings.HasPrefix(forms.LettersAndDigits(o.text), shown)
}

// isOthersValue reports whether a value that is neither the original nor a write must be someone else's. That is certain only
// if the route has shown this run's last write: otherwise the value may be what the store made of that write.
func (k *Key) isOthersValue(o *original, c *check) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, w := range slices.Backward(k.writes) {
		if w.original == o && w.mayHaveLanded() {
			return c.shown && w.seen || k.keys.targetIsCache()
		}
	}
	return true
}

// mayHaveLanded reports whether a write with such a value was seen, or was not turned down. The key's mu must be held.
func (k *Key) mayHaveLanded(o *original, matches func(results.Value) bool) bool {
	return slices.ContainsFunc(k.writes, func(w sentWrite) bool {
		return w.original == o && matches(w.value) && w.mayHaveLanded()
	})
}

// adopt makes someone else's value the one to leave behind, since it is newer than the original.
func (k *Key) adopt(o *original, c *check, r reading) error {
	k.journalMu.Lock()
	defer k.journalMu.Unlock()
	k.mu.Lock()
	o.byOthers, o.leaveAsIs = true, true
	// Only the source has the value in the form that a restore sends.
	usable := o.isSource(c) && c.before == nil && (!r.absent || k.keys.targetIsCache()) && !r.otherType && !o.absent && k.keys.profile.Secrets().Redact(r.text) == r.text
	// A restore that changes a type is found by the reply that was kept, which cannot speak for a value of another type.
	retyped := o.json != "" && r.json != "" && o.isString() != r.isString()
	if usable && !retyped {
		o.value, o.converted = r.value, nil
		if k.keys.targetIsCache() {
			o.value = value{text: string(r.body)}
		}
		for _, other := range o.checks {
			other.before = nil
		}
	} else {
		k.blockedBy = changedByOthers // a further write could not be taken back
	}
	listed := o.inJournal
	o.inJournal = false
	k.mu.Unlock()
	if !listed {
		return nil
	}
	return k.save(o)
}

// settledAt is when the last of the original's writes that could still land has had its time. A write needs no
// more time once it has been seen, or once it has been answered and a later one has been seen.
func (k *Key) settledAt(o *original) (at time.Duration, anyUnanswered bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	at, maxDelay, lastSeen := -clock.Forever, k.maxDelay(o), -clock.Forever
	for _, w := range k.writes {
		if w.original == o && w.seen {
			lastSeen = max(lastSeen, w.ended)
		}
	}
	for _, w := range k.writes {
		if w.original == o && !w.seen && w.answer != unsent && (w.answer == unanswered || w.sent >= lastSeen) {
			at, anyUnanswered = max(at, w.sent+maxDelay), anyUnanswered || w.answer == unanswered
		}
	}
	return at, anyUnanswered
}
