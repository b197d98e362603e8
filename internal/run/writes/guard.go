package writes

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

const (
	// readAhead is how long before a write its key's source is read, and rereadAfter how long such a read stays good.
	readAhead   = 300 * time.Millisecond
	rereadAfter = 5 * time.Second
	// throttlingBackoff is how long the guard sends nothing beside a load that has met a rate limit.
	throttlingBackoff = time.Minute
	// maxRereads is how many further replies of one key may go to the scratch file, which never shrinks.
	maxRereads = 2
)

// followUps are the pauses before the reads after a write, which go on until one shows it.
var followUps = []time.Duration{0, 200 * time.Millisecond, time.Second, 2 * time.Second}

// guard reads a key's source of truth just before and just after it is written. The read before finds a value
// that someone else has written since preflight, and the read after finds damage. No write waits for either.
type guard struct {
	keys   *Keys
	client *setupClient
	run    clock.Clock
	stop   func(reason string)
	ended  clock.Event
	// schedules go through the workloads ahead of their writes. The reads queue, so that a burst of writes brings no burst of them.
	schedules *clock.Group
	reads     *clock.Agenda
	// lead is how long before a write its read is queued, and unread counts the writes that went without one.
	lead   time.Duration
	unread atomic.Int64
}

// Guard watches over the writes of a load that is timed by run, and calls stop if one does damage.
// Its result ends that, and must be called before Restore.
func (ks *Keys) Guard(run clock.Clock, streams func(workloads.Workload) *workloads.Stream, stop func(reason string)) (end func()) {
	if ks.system.Ephemeral || !ks.Restores() {
		return func() {}
	}
	p, rate := ks.profile, 2*SideRate(ks.profile)
	// Keys that are written all at once are read as nearly all at once.
	burst := 0
	for _, w := range p.Workloads {
		if w.Writes() && w.For == 0 && w.Rate == 0 && len(w.Stages) == 0 {
			burst += len(w.WrittenRanks(p.Catalog(), p.Seed))
		}
	}
	rate = min(max(rate, 4*burst), maxRate)
	g := &guard{keys: ks, client: ks.newClient(), run: run, stop: stop, ended: run.NewEvent(), schedules: clock.NewGroup(run)}
	g.reads = clock.NewAgenda(run, g.ended, g.client.inFlight)
	g.client.noRetry, g.client.rate, g.client.maxRate = true, float64(rate), float64(rate)
	g.lead = readAhead + time.Duration(burst)*time.Second/time.Duration(rate)
	ks.guard = g
	for _, w := range p.Workloads {
		if w.Writes() {
			g.schedules.Go(func() { g.readAheadOf(streams(w), ks.route(w.Write)) })
		}
	}
	return func() {
		g.ended.Fire()
		g.schedules.Wait()
		g.reads.Wait()
	}
}

// readAheadOf goes through a second copy of a workload's schedule, and queues a read shortly before each write.
func (g *guard) readAheadOf(stream *workloads.Stream, via *route) {
	defer stream.Close()
	readAgainAt, forgetAt := map[*Key]time.Duration{}, rereadAfter
	var budget lastReadBudget
	var next workloads.Request
	for stream.Next(&next) {
		k, due := g.keys.Find(next.ID), next.Due
		u := k.use(via.index)
		if u.original == nil {
			continue
		}
		early, last := due >= readAgainAt[k], u.original.hasSource && budget.take(due)
		if !early && !last {
			continue
		}
		if !clock.Until(g.run, due-g.lead, g.ended) {
			return
		}
		if due >= forgetAt {
			maps.DeleteFunc(readAgainAt, func(_ *Key, at time.Duration) bool { return at <= due })
			forgetAt = due + rereadAfter
		}
		if early {
			readAgainAt[k] = due + rereadAfter
			g.reads.At(g.run.Now(), func() { g.readBefore(k, u, due) })
		}
		if last {
			g.planLastRead(k, u, due, early)
		}
	}
}

func (g *guard) readBefore(k *Key, u *routeUse, due time.Duration) {
	k.mu.Lock()
	u.followed = false
	k.mu.Unlock()
	read := false
	if g.run.Now() < due && !g.isBackingOff() {
		var err error
		read, err = k.readBeforeWrite(g.client, u.original)
		if err != nil {
			g.stop(err.Error())
		}
	}
	// A write at the very start has had its read in preflight.
	if !read && due > g.lead {
		g.unread.Add(1)
	}
}

// isBackingOff reports whether the target has lately throttled anything. What it allows is then for the load alone.
func (g *guard) isBackingOff() bool {
	g.client.mu.Lock()
	defer g.client.mu.Unlock()
	return g.client.pausedUntil > 0 && g.keys.now() < g.client.pausedUntil+throttlingBackoff
}

// guardedChecks are the source of truth, and the route whose whole reply is compared. Mostly they are one.
func (o *original) guardedChecks() (checks []*check) {
	if o.hasSource {
		checks = append(checks, o.checks[0])
	}
	if whole := o.documentCheck(); o.reply != nil && !slices.Contains(checks, whole) {
		checks = append(checks, whole)
	}
	return checks
}

// readBeforeWrite brings the original up to date, and reports whether its reads were answered.
func (k *Key) readBeforeWrite(c *setupClient, o *original) (answered bool, err error) {
	k.mu.Lock()
	checks := o.guardedChecks()
	k.mu.Unlock()
	answered = true
	for _, check := range checks {
		r := k.read(c, check.route)
		holds, isSource := k.classify(o, check, r), o.isSource(check)
		answered = answered && holds != holdsUnknown
		// Without a source, a route that may be cached is the only witness.
		byOthers := holds == holdsOther && (isSource || !o.hasSource) && k.isOthersValue(o, check)
		if holds == holdsOther && isSource && !byOthers {
			k.block(valueUnexplained) // a further write would hide it
		}
		if holds != holdsUnknown {
			k.noteWholeReply(o, check, r, holds == holdsOriginal || byOthers)
		}
		if byOthers {
			err = k.adopt(o, check, r)
		}
	}
	return answered, err
}

// noteWholeReply passes a reading on to noteRecent if it is one that damage can be told by.
func (k *Key) noteWholeReply(o *original, c *check, r reading, isOriginal bool) {
	k.mu.Lock()
	kept := o.reply
	k.mu.Unlock()
	if kept != nil && c == o.documentCheck() && !r.absent && r.cached == "" && len(r.body) <= maxReply {
		k.noteRecent(o, r, kept, isOriginal)
	}
}

// noteRecent keeps a reply as the first of a pair. Until the key is written, it also replaces the one that is kept for a repair.
func (k *Key) noteRecent(o *original, r reading, kept *keptReply, isOriginal bool) {
	k.mu.Lock()
	replaces, mayFile := isOriginal && len(o.usedRoutes) == 0, o.rereads < maxRereads
	mayPair := slices.ContainsFunc(o.routes, func(via *route) bool {
		return via.Does() == target.Update && !slices.Contains(o.comparedRoutes, via.name)
	})
	k.mu.Unlock()

	recent, filed := &keptReply{value: r.text}, false
	switch same := bytes.Equal(r.body, kept.loaded().body); {
	case same && r.text == kept.value:
		recent, replaces = kept, false
	case same:
		recent.body, replaces = kept.body, false
	case replaces:
		recent, filed = k.keys.keepReply(r), true
	case mayPair && mayFile && r.body != nil:
		recent.body, filed = k.keys.replies.keep(r.body), true
	case mayPair:
		recent.body = heldBytes(r.body)
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	o.recent, o.recentAt = recent, k.keys.now()
	if filed && mayFile {
		o.rereads++
	}
	if replaces && len(o.usedRoutes) == 0 {
		o.reply = recent
	}
}

func (k *Key) block(why blockage) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.blockedBy = why
}

func (g *guard) afterWrite(w *Write, answered answer, reply *target.Reply) {
	if reply.Class() == target.Throttled {
		g.client.adapt(true, reply, 0)
	}
	k, u := w.key, w.use
	if u.original == nil || answered == refused || answered == unsent || g.ended.Fired() {
		return
	}
	k.mu.Lock()
	first := !u.followed
	u.followed = true
	k.mu.Unlock()
	if first {
		g.followUp(k, u, followUps)
	}
}

func (g *guard) followUp(k *Key, u *routeUse, pauses []time.Duration) {
	g.reads.At(g.run.Now()+pauses[0], func() {
		if g.isBackingOff() {
			return
		}
		shown, damaged, _ := k.readAfterWrite(g.client, u)
		if len(damaged) > 0 {
			g.stop(damageReason(k, u.route, damaged))
		}
		if !shown && len(pauses) > 1 {
			g.followUp(k, u, pauses[1:])
		}
	})
}

// readAfterWrite reports whether every guarded route shows a write by now. after is the whole reply that does.
func (k *Key) readAfterWrite(c *setupClient, u *routeUse) (shown bool, damaged []string, after []byte) {
	o := u.original
	k.mu.Lock()
	checks := o.guardedChecks()
	k.mu.Unlock()
	shown = true
	for _, check := range checks {
		r := k.read(c, check.route)
		switch written := k.classify(o, check, r) == holdsWritten; {
		case !written:
			shown = false
		case check == o.documentCheck() && k.isLatest(u, r):
			damaged = k.compareAfterWrite(o, u.route, r)
			after = r.body
		default:
			shown = shown && check != o.documentCheck()
		}
	}
	return shown, damaged, after
}

// isLatest reports whether a reading shows a later write than the read before did.
func (k *Key) isLatest(u *routeUse, r reading) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return r.absent || r.text != cmp.Or(u.original.recent, &keptReply{}).value
}

func damageReason(k *Key, via *route, fields []string) string {
	return fmt.Sprintf("a write to %s through the route %s also changed %s", k.ID, via.name, listFields(fields))
}

// canary returns the key that the route writes and restores before the load, or nil. A route that changes only one key needs none:
// its own first write does as well. It is the last of the route's keys, which is the least popular where they are ranked.
func (ks *Keys) canary(r *route) *Key {
	if _, earlier := ks.history.canaries[r.name]; earlier || ks.system.Ephemeral || ks.targetIsCache() || r.Does() == target.Create {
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
		if earlier := ks.history.canaries[r.name]; earlier != nil {
			r.harmless, r.canaryReply = earlier.harmless, earlier.canaryReply
		}
		k := ks.canary(r)
		if k == nil || stop.Fired() {
			continue
		}
		if ks.system.Say != nil {
			ks.system.Say(fmt.Sprintf("Trying the route %s on one key, %q, before the load.", r.name, k.ID))
		}
		if reason := k.writeCanary(ks.newClient(), k.use(r.index), stop); reason != "" {
			return reason
		}
	}
	return ""
}

func (k *Key) writeCanary(c *setupClient, u *routeUse, stop clock.Event) (reason string) {
	ks, o := k.keys, u.original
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
	c.offer(request, &reply, canaryPatience)
	w.End(&record, &reply)
	written := ks.now()
	shown, damaged, after := k.awaitCanary(c, u, record.Outcome == results.Refused, stop)
	if !shown && record.Outcome == results.Refused {
		return "" // the load's writes will be refused too, and the verdict will say so
	}

	o.backToBack = ks.now()-o.recentAt < time.Second
	if shown && len(damaged) == 0 && ks.OnCanary != nil {
		ks.OnCanary(k, u.route.seenBy, w.Value, written)
	}
	ks.restore(c, []*Key{k})
	o.backToBack = false
	switch {
	case o.outcome.left != "":
		return fmt.Sprintf("%s could not be restored after its write through the route %s", k.ID, u.route.name)
	case len(o.outcome.repaired) > 0:
		return damageReason(k, u.route, o.outcome.repaired)
	}
	if len(o.comparedRoutes) > 0 {
		u.route.harmless, u.route.canaryReply = slices.Sorted(maps.Keys(o.changed)), after
	}
	ks.history.canaries[u.route.name] = u.route
	ks.purgeStillServed(c, []*Key{k})
	k.resetAfterCanary(c, u)
	return ""
}

// awaitCanary reports whether the write was shown in time, and returns the whole reply that did so.
func (k *Key) awaitCanary(c *setupClient, u *routeUse, refused bool, stop clock.Event) (shown bool, damaged []string, after []byte) {
	o := u.original
	deadline := k.keys.now() + k.maxDelay(o)
	for pause := firstPoll; ; pause = min(2*pause, time.Second) {
		shown, damaged, after = k.readAfterWrite(c, u)
		// A route that is no source of truth may be cached for hours, and is not waited for.
		stored := !o.hasSource || o.checks[0].shown
		if shown || refused || stored && pause >= time.Second || k.keys.now() >= deadline || stop.Wait(pause) {
			return shown, damaged, after
		}
	}
}

// resetAfterCanary has the load meet the key as if it had not been written. A cache may have kept the canary's
// value, or dropped an old one, so what the routes show now is what the load's writes will replace.
func (k *Key) resetAfterCanary(c *setupClient, u *routeUse) {
	k.retireWrites()
	k.presence.known = true
	u.begun, u.changed, u.uncertain, u.latest, u.ready, u.reserved = false, false, false, nil, nil, 0
	o := u.original
	o.usedRoutes, o.comparedRoutes, o.changed, o.recent = nil, nil, nil, nil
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
			k.noteBefore(r.recorded())
		}
	}
	_, _ = k.readBeforeWrite(c, o) // for a write at the very start; nothing is in the journal that could fail
}
