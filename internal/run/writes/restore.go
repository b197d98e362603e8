package writes

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// Report is what became of the keys.
type Report struct {
	// Verified counts the keys that were read back as they had been.
	Verified int
	// Left has those that were not. They stay in the journal.
	Left []results.Unrestored
	results.Restore
	Warnings []string
}

// outcome is how the restore of one original ended.
type outcome struct {
	ended bool
	// left says why it was not verified, and needsReply whether the kept reply is needed to put that right.
	left       string
	needsReply bool
	// repaired has the fields that were damaged and are whole again.
	repaired []string
	unproven bool
}

// Nearly all originals have one of these outcomes, and share it.
var notEnded, verified = &outcome{}, &outcome{ended: true}

// Restore puts back every key that a write may have changed, and reads it back.
func (ks *Keys) Restore() Report {
	c := ks.newClient()
	ks.restore(c, ks.All)
	report := ks.report()
	report.Warnings = append(report.Warnings, ks.refusalWarnings()...)
	if g := ks.guard; g != nil {
		report.Reads = g.client.sent.Load()
		if unread := g.unread.Load(); unread > 0 {
			report.Warnings = append(report.Warnings, units.Counted(unread, "write")+" went without the read just before, since the target was slow, failing or throttling; "+
				"a value that someone else had written since preflight would have been overwritten")
		}
	}
	report.StillServed = ks.purgeStillServed(c, ks.All)
	return report
}

// restoreQueue has what is left to do for one key. Its restores go one after another.
type restoreQueue struct {
	key *Key
	// current is nil until the key's turn has come, and once it is done.
	current *restore
	next    time.Duration
}

// pendingOriginal returns the first of the key's originals that awaits its restore, apart from the given one, or nil.
func (k *Key) pendingOriginal(except *original) *original {
	return find(k.originals, func(o *original) bool { return o.pending && o != except })
}

// restore works in rounds, so that a key which is being waited for holds up no other.
func (ks *Keys) restore(c *setupClient, keys []*Key) {
	var open []*restoreQueue
	for _, k := range keys {
		if k.pendingOriginal(nil) != nil {
			open = append(open, &restoreQueue{key: k})
		}
	}
	total := len(open)
	var ended atomic.Int64
	defer ks.showProgress(func() string {
		return fmt.Sprintf("Restoring: %s of %s done; the rest are being sent, read back, or watched for a late write.", units.Count(ended.Load()), units.Counted(total, "key"))
	})()
	for lastRound := false; len(open) > 0; {
		next := slices.MinFunc(open, func(a, b *restoreQueue) int { return cmp.Compare(a.next, b.next) }).next
		if next == clock.Forever {
			// Only keys with an unanswered write are left, and they get their last read now that all else is done.
			lastRound, next = true, 0
			for _, q := range open {
				q.next = 0
			}
		}
		ks.system.Clock.Sleep(max(next-ks.now(), 0))
		due := slices.DeleteFunc(slices.Clone(open), func(q *restoreQueue) bool { return q.next > max(ks.now(), next) })
		c.each(len(due), func(i int) {
			if due[i].advance(c, lastRound) {
				ended.Add(1)
			}
		})
		open = slices.DeleteFunc(open, func(q *restoreQueue) bool { return q.key.pendingOriginal(nil) == nil })
	}
}

// advance reports whether the key is done.
func (q *restoreQueue) advance(c *setupClient, lastRound bool) bool {
	for o := q.key.pendingOriginal(nil); o != nil; o = q.key.pendingOriginal(nil) {
		if q.current == nil {
			q.current = newRestore(q.key, o)
		}
		// A key's later restores need not wait for the very end.
		q.next = q.current.step(c, lastRound || q.key.pendingOriginal(o) != nil)
		if o.pending {
			return false
		}
		q.current = nil
	}
	return true
}

func (ks *Keys) report() (report Report) {
	for _, r := range ks.routes {
		if r.refusedString.Load() {
			report.Warnings = append(report.Warnings, "the route "+r.name+" refused a number that was sent as a string, which is how its original is read; "+
				"if it takes only numbers, give it values: {min: N, max: M}")
		}
	}
	for _, k := range ks.All {
		var ended, left, byOthers, unproven bool
		for _, o := range k.originals {
			ended, byOthers, unproven = ended || o.outcome.ended, byOthers || o.byOthers, unproven || o.outcome.unproven
			if len(o.outcome.repaired) > 0 {
				report.Repaired = append(report.Repaired, results.Damage{Key: k.ID, Route: o.usedRoutes[0].name, Fields: o.outcome.repaired})
			}
			if o.outcome.left != "" {
				unrestored := k.entry(o, o.usedRoutes[0]).Unrestored(o.outcome.left)
				unrestored.InJournal = unrestored.InJournal || o.outcome.needsReply
				left, report.Left = true, append(report.Left, unrestored)
			}
		}
		switch {
		case left:
		case byOthers:
			report.ChangedByOthers = append(report.ChangedByOthers, k.ID)
		case ended:
			report.Verified++
			if unproven {
				report.Unproven++
			}
		}
	}
	return report
}

// staleCopy is a route that still serves a written value of a key that has been restored.
type staleCopy struct {
	key      *Key
	original *original
	check    *check
}

// purgeStillServed purges the routes that still serve a written value, where the profile says how, and names those that go on doing so.
func (ks *Keys) purgeStillServed(c *setupClient, keys []*Key) (routes []string) {
	if ks.system.Ephemeral {
		return nil
	}
	var copies []staleCopy
	for _, k := range keys {
		for _, o := range k.originals {
			for _, check := range o.checks {
				if o.outcome.ended && o.outcome.left == "" && !o.unconditional && (!o.isSource(check) || k.hasReaders(check)) {
					copies = append(copies, staleCopy{k, o, check})
				}
			}
		}
	}
	// An invalidation may be on its way, and a purged cache may fill again from a replica that is behind.
	for round, pause := range []time.Duration{0, 500 * time.Millisecond, 3 * time.Second, 500 * time.Millisecond} {
		purgeable := slices.ContainsFunc(copies, func(s staleCopy) bool { return ks.canPurge(s.check) })
		if len(copies) == 0 || round > 1 && !purgeable {
			break
		}
		if round > 0 {
			ks.purgeAll(c, copies)
		}
		ks.system.Clock.Sleep(pause)
		copies = stillStale(c, copies)
	}
	for _, s := range copies {
		routes = append(routes, ks.nameOf(s.check))
	}
	slices.Sort(routes)
	return slices.Compact(routes)
}

// hasReaders reports whether visitors read the route too. They may be served a copy that the writer is spared.
func (k *Key) hasReaders(c *check) bool {
	ks := k.keys
	return c.route != database && k.Views[c.route] != nil && !ks.targetIsCache() &&
		slices.ContainsFunc(ks.profile.Workloads, func(w workloads.Workload) bool { return !w.Writes() && w.Read == ks.nameOf(c) })
}

// variants counts the ways of asking for which a cache in front of the route may keep a copy each.
func (ks *Keys) variants(route int) int {
	if varier, varies := ks.system.Target.(target.Varier); varies {
		return len(varier.Variants(route))
	}
	return 1
}

// isServed reports whether a reader gets a written value, in any variant.
func (s staleCopy) isServed(c *setupClient) bool {
	ks := s.key.keys
	for variant := 0; variant < ks.variants(s.check.route); variant++ {
		request := s.key.Request(s.check.route)
		request.Variant = variant
		if s.key.classify(s.original, s.check, ks.read(c, request)) == holdsWritten {
			return true
		}
	}
	return false
}

func stillStale(c *setupClient, copies []staleCopy) (stale []staleCopy) {
	served := make([]bool, len(copies))
	c.each(len(copies), func(i int) { served[i] = copies[i].isServed(c) })
	for i, s := range copies {
		if served[i] {
			stale = append(stale, s)
		}
	}
	return stale
}

func (ks *Keys) canPurge(c *check) bool {
	return ks.system.Evict != nil || ks.profile.Target.Reads[ks.nameOf(c)].Purge != nil
}

// purgeAll sends a purge that takes all keys only once.
func (ks *Keys) purgeAll(c *setupClient, copies []staleCopy) {
	type purge struct {
		route               int
		path, headers, body string
	}
	var sent sync.Map
	previewer, _ := ks.system.Target.(target.Previewer)
	c.each(len(copies), func(i int) {
		s := copies[i]
		s.key.evict(c)
		request := s.key.purgeRequest(s.check)
		if request == nil || previewer == nil {
			return
		}
		preview := previewer.Preview(request)
		if _, repeated := sent.LoadOrStore(purge{request.Route, preview.Path, preview.Headers, string(preview.Body)}, true); !repeated {
			ks.sendPurge(c, request)
		}
	})
}

// purge believes no answer: the read that follows says whether it worked.
func (k *Key) purge(c *setupClient, from *check) {
	k.evict(c)
	if request := k.purgeRequest(from); request != nil {
		k.keys.sendPurge(c, request)
	}
}

func (ks *Keys) sendPurge(c *setupClient, request *target.Request) {
	for variant := range ks.variants(request.Route) {
		request.Variant = variant
		c.send(request, &target.Reply{})
	}
}

// evict goes before a purge, or the outer cache would fill again from the inner one.
func (k *Key) evict(c *setupClient) {
	if evict := k.keys.system.Evict; evict != nil {
		c.awaitSlot()
		_ = evict(k.ID) // a route that goes on serving the value is named
	}
}

// purgeRequest is nil unless the route has a purge.
func (k *Key) purgeRequest(from *check) *target.Request {
	if from.route == database || k.keys.profile.Target.Reads[k.keys.nameOf(from)].Purge == nil {
		return nil
	}
	request := k.Request(from.route)
	request.AsPurge()
	return request
}
