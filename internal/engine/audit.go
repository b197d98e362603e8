package engine

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/clock"
	"github.com/cachedrill/cachedrill/results"
)

const (
	lostWrites = "lost_writes"
	// A key is read at most auditRounds times while it settles, and no more often than auditPause.
	auditRounds = 20
	auditPause  = 100 * time.Millisecond
)

// audit is a written key as one route to the source of truth shows it.
type audit struct {
	key    *writtenKey
	route  int
	settle time.Duration
	// latest is the newest acknowledged write, or nil if there is none to wait for.
	latest *results.Write
	done   bool
	record results.Audit
}

// noteAcknowledged keeps the newest write. The key's mu must be held.
func (u *use) noteAcknowledged(w results.Write) {
	if w.Outcome == results.Acknowledged && supersedes(&w, u.latest) {
		u.latest = &w
	}
}

// supersedes only decides how long to wait. The verdict orders the writes for itself.
func supersedes(w, other *results.Write) bool {
	switch {
	case w == nil || other == nil:
		return w != nil
	case w.Sent < other.Ended && other.Sent < w.Ended && w.Version.Known && other.Version.Known:
		return w.Version.Number > other.Version.Number
	}
	return w.Number > other.Number
}

// audits lists what the assertions need from the source of truth: every changed key for
// lost_writes, and for stale_window those where a write may or may not have landed.
func (r *run) audits() []*audit {
	config, all := r.profile.Target, r.profile.Bounds(lostWrites)
	var audits []*audit
	for _, key := range r.written.all {
		first := len(audits)
		for _, u := range key.uses {
			write := config.Writes[u.name]
			wanted := all && u.changed || u.uncertain && r.profile.Bounds("stale_window")
			if write.Truth() == "" || !wanted {
				continue
			}
			at := slices.IndexFunc(audits[first:], func(a *audit) bool { return a.record.Route == write.Truth() })
			if at < 0 {
				at = len(audits) - first
				audits = append(audits, &audit{
					key: key, route: slices.Index(config.ReadNames(), write.Truth()), record: results.Audit{Key: key.id, Route: write.Truth()},
				})
			}
			if a := audits[first+at]; all {
				if a.settle = max(a.settle, write.Settle); supersedes(u.latest, a.latest) {
					a.latest = u.latest
				}
			}
		}
	}
	return audits
}

// auditWrites reads each key from the source of truth until its latest write has
// arrived or its time to settle is up. A run that was stopped restores at once instead.
func (r *run) auditWrites() {
	began, open, chores := r.clock.Now(), r.audits(), r.housekeeper()
	for len(open) > 0 {
		chores.each(len(open), func(i int, take func()) {
			if !r.stop.fired() && chores.unanswered.Load() < hopelessAfter {
				r.auditOnce(chores, open[i], began, take)
			}
		})
		next := clock.Forever
		open = slices.DeleteFunc(open, func(a *audit) bool { return a.done })
		for _, a := range open {
			next = min(next, began+a.settle, r.clock.Now()+max(a.settle/auditRounds, auditPause))
		}
		if len(open) == 0 || chores.unanswered.Load() >= hopelessAfter || !clock.Until(r.clock, next, r.stop.event) {
			return
		}
	}
}

func (r *run) auditOnce(chores *housekeeper, a *audit, began time.Duration, take func()) {
	last := r.clock.Now() >= began+a.settle
	look := func(route int) (seen results.Readout) {
		for try := range housekeepingTries {
			r.clock.Sleep(time.Duration(try) * housekeepingPause)
			take()
			if seen = a.key.look(r.clock, r.world.Target, a.key.request(route)); seen.Problem == "" || !last {
				break
			}
		}
		return seen
	}
	// The cache comes first: a write that leaves it in between has reached the store.
	for route, view := range a.key.views {
		if last && a.latest != nil && view != nil && route != a.route {
			a.record.Elsewhere = append(a.record.Elsewhere, look(route))
		}
	}
	previous, stored := a.record.Stored, look(a.route)
	switch {
	case stored.Problem == "":
		chores.unanswered.Store(0)
		moved := previous.Sent != 0 && previous.Value != stored.Value
		a.record.Late = a.record.Late || moved && stored.Ended >= began+a.settle*3/4
	case !last:
		return
	default:
		chores.unanswered.Add(1)
	}
	a.record.Stored = stored
	if a.done = last || !stored.Hit && (a.latest == nil || stored.Value == a.latest.Value); a.done {
		r.recorder.Audit(a.record)
	}
}

// checksOn reports whether the named read route will be used to check on one of the key's writes,
// and whether as their source of truth.
func (c *Checked) checksOn(key *writtenKey, read string) (used, truth bool) {
	for _, u := range key.uses {
		truth = truth || c.profile.Target.Writes[u.name].Truth() == read
		used = used || slices.Contains(u.readBacks, read)
	}
	return used || truth, truth && c.profile.Bounds(lostWrites)
}
