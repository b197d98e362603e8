package writes

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// canary returns the key on which the route is tried before the load, or nil. A route that changes only one key needs none:
// its own first write does as well. It is the last of the route's keys, which is the least popular where they are ranked.
func (ks *Keys) canary(r *route) *Key {
	if _, tried := ks.history.tried[r.name]; tried || ks.disposable() || ks.targetIsCache() || r.Does() == target.Create {
		return nil
	}
	keys := slices.DeleteFunc(slices.Clone(r.keys), func(k *Key) bool { return k.absent || k.use(r.index).original == nil })
	if len(keys) < 2 {
		return nil
	}
	return keys[len(keys)-1]
}

// WriteCanaries writes and restores one key of each route before the load, so that damage, or a restore that
// does not work, costs one key and moves no schedule. It returns why the run must not go on, if it must not.
func (ks *Keys) WriteCanaries(stop clock.Event) (reason string) {
	for _, r := range ks.routes {
		if tried := ks.history.tried[r.name]; tried != nil {
			r.harmless, r.canary = tried.harmless, tried.canary
		}
		k := ks.canary(r)
		if k == nil || stop.Fired() {
			continue
		}
		if ks.system.Say != nil {
			ks.system.Say(fmt.Sprintf("Trying the route %s on one key, %q, before the load.", r.name, k.ID))
		}
		if reason := k.writeCanary(ks.newClient(SideRate(ks.profile)), k.use(r.index), stop); reason != "" {
			return reason
		}
	}
	return ""
}

func (k *Key) writeCanary(c *client, u *use, stop clock.Event) (reason string) {
	ks, o := k.set, u.original
	if _, err := k.readBeforeWrite(c, o); err != nil {
		return err.Error()
	}
	if k.Blocked() != "" {
		return ""
	}
	request := k.writeRequest(u.route, value{})
	w, err := k.Begin(request)
	if err != nil {
		return err.Error()
	}
	var reply target.Reply
	var record results.Write
	c.send(request, &reply)
	w.End(&record, &reply)
	shown, after := k.awaitCanary(c, u, record.Outcome == results.Refused, stop)
	if !shown && record.Outcome == results.Refused {
		return "" // the load's writes will be refused too, and the verdict will say so
	}

	o.backToBack = ks.now()-o.readAt < time.Second
	ks.restore(c, []*Key{k})
	o.backToBack = false
	switch {
	case o.outcome.left != "":
		return fmt.Sprintf("%s could not be restored after its write through the route %s", k.ID, u.route.name)
	case len(o.outcome.repaired) > 0:
		return damageReason(k, u.route, o.outcome.repaired)
	}
	if len(o.watched) > 0 {
		u.route.harmless, u.route.canary = slices.Sorted(maps.Keys(o.changed)), after
	}
	if ks.history.tried == nil {
		ks.history.tried = map[string]*route{}
	}
	ks.history.tried[u.route.name] = u.route
	ks.purgeStillServed(c, []*Key{k})
	k.startAfresh(c, u)
	return ""
}

// awaitCanary reports whether the write was shown in time, and returns the whole reply that did so.
func (k *Key) awaitCanary(c *client, u *use, refused bool, stop clock.Event) (shown bool, after []byte) {
	o := u.original
	deadline := k.set.now() + k.patience(o)
	for pause := firstPoll; ; pause = min(2*pause, time.Second) {
		shown, _, after = k.readAfterWrite(c, u)
		// A route that is no source of truth may be cached for hours, and is not waited for.
		stored := !o.hasSource || o.checks[0].shown
		if shown || refused || stored && pause >= time.Second || k.set.now() >= deadline || stop.Wait(pause) {
			return shown, after
		}
	}
}

// startAfresh has the load meet the key as if it had not been written. A cache may have kept the canary's
// value, or dropped an old one, so what the routes show now is what the load's writes will replace.
func (k *Key) startAfresh(c *client, u *use) {
	k.retireWrites()
	k.presence.known = true
	u.changed, u.uncertain, u.latest, u.ready, u.reserved = false, false, nil, nil, 0
	o := u.original
	o.used, o.watched, o.changed, o.recent = nil, nil, nil, document{}
	if u.values.bounded {
		u.values.used = 0 // a boolean has no other value to give
	}
	for _, c := range o.checks {
		c.shown = false
	}
	for route, v := range k.Views {
		if v == nil {
			continue
		}
		if r := k.readWithRetry(c, route); r.problem == "" {
			v.setBefore(r)
			k.before = append(k.before, r.recorded())
		}
	}
	_, _ = k.readBeforeWrite(c, o) // for a write at the very start; nothing is in the journal that could fail
}
