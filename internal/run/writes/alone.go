package writes

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// After the load, a key can be changed while no other is, so that only its own invalidation can clear its copies.

// CanChangeAlone reports whether the key is in a known state, in which a further change is safe and its time says something.
func (k *Key) CanChangeAlone() bool {
	unsure := slices.ContainsFunc(k.uses, func(u *routeUse) bool { return u.uncertain })
	return !k.keys.system.Ephemeral && !k.ComesAndGoes && !unsure
}

// CanRestoreAlone reports whether the key awaits a restore that a source of truth can confirm at once. Without one,
// a restore waits and purges, and its time says nothing of the service's.
func (k *Key) CanRestoreAlone() bool {
	unsure := slices.ContainsFunc(k.uses, func(u *routeUse) bool { return u.original == nil || !u.original.hasSource })
	return k.CanChangeAlone() && !unsure && k.pendingOriginal(nil) != nil
}

// RestoreAlone puts this key back ahead of Restore, which reports on it too. It returns false unless its own original was read back.
func (k *Key) RestoreAlone() bool {
	k.keys.restore(k.keys.newClient(), []*Key{k})
	return !slices.ContainsFunc(k.originals, func(o *original) bool { return o.outcome.left != "" || o.byOthers })
}

// WriteAlone sends one more write, which is journalled and restored like the load's. It returns
// the value and the read routes that must show it, or no routes unless it is known to be stored.
func (k *Key) WriteAlone(stop clock.Event) (written results.Value, seenBy []int) {
	u := find(k.uses, func(u *routeUse) bool { return u.changed })
	if u == nil {
		return written, nil
	}
	c, o := k.keys.newClient(), u.original
	if o != nil {
		answered, err := k.readBeforeWrite(c, o)
		if !answered || err != nil || o.byOthers {
			return written, nil
		}
	}
	if k.Blocked() != "" {
		return written, nil
	}
	request := k.writeRequest(u.route, value{})
	w, err := k.Begin(request)
	if err != nil {
		return written, nil
	}
	var reply target.Reply
	var record results.Write
	raw := c.offer(request, &reply, 0)
	w.End(&record, &reply)
	stored := record.Outcome == results.Acknowledged && len(complaintIn(raw.Body)) == 0
	if o != nil && o.hasSource && record.Outcome != results.Refused {
		stored = k.awaitStored(c, o, w.Value, stop)
	}
	if !stored {
		return written, nil
	}
	return w.Value, u.route.seenBy
}

// awaitStored reports whether the source of truth shows the value within a second or two.
func (k *Key) awaitStored(c *setupClient, o *original, v results.Value, stop clock.Event) bool {
	for pause := firstPoll; ; pause *= 2 {
		r := k.read(c, o.checks[0].route)
		if k.classify(o, o.checks[0], r) == holdsWritten && showsValue(k.readoutOf(r, 0, 0), v) {
			return true
		}
		if pause > time.Second || stop.Wait(pause) {
			return false
		}
	}
}
