package writes

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// A key is read at most auditRounds times while it settles, and no more often than auditPause.
	auditRounds = 20
	auditPause  = 100 * time.Millisecond
	// After maxUnanswered keys in a row the target is taken to be gone. Waiting out
	// the timeouts of a thousand more would only delay the restore.
	maxUnanswered = 20
)

// audit is a written key as one route to the source of truth shows it.
type audit struct {
	key    *Key
	route  int
	settle time.Duration
	// latest is the newest acknowledged write, or nil if there is none to wait for.
	latest *results.Write
	done   bool
	record results.Audit
}

// audits lists what the assertions need from the source of truth: every changed key for
// lost_writes, and for stale_window those where a write may or may not have landed.
func (ks *Keys) audits() []*audit {
	all := ks.profile.HasAssertionOn(metric.LostWrites.Name)
	var audits []*audit
	for _, key := range ks.All {
		first := len(audits)
		for _, u := range key.uses {
			write := u.route
			wanted := all && u.changed || u.uncertain && ks.profile.HasAssertionOn(metric.StaleWindow.Name)
			if write.Truth() == "" || !wanted {
				continue
			}
			a := find(audits[first:], func(a *audit) bool { return a.record.Route == write.Truth() })
			if a == nil {
				a = &audit{key: key, route: ks.readRoute(write.Truth()), record: results.Audit{Key: key.ID, Route: write.Truth()}}
				audits = append(audits, a)
			}
			if all {
				a.settle = max(a.settle, write.Settle)
				if supersedes(u.latest, a.latest) {
					a.latest = u.latest
				}
			}
		}
	}
	return audits
}

// auditor reads the audits on the run's clock.
type auditor struct {
	client   *setupClient
	run      clock.Clock
	recorder *results.Recorder
	began    time.Duration
	// unanswered counts the keys in a row whose last read showed nothing.
	unanswered atomic.Int64
}

// Audit reads each key from the source of truth until its latest write has
// arrived or its time to settle is up. A run that was stopped restores at once instead.
func (ks *Keys) Audit(run clock.Clock, recorder *results.Recorder, stop clock.Event) {
	r := &auditor{client: ks.newClient(), run: run, recorder: recorder, began: run.Now()}
	for open := ks.audits(); len(open) > 0; {
		r.client.each(len(open), func(i int) {
			if !stop.Fired() && r.unanswered.Load() < maxUnanswered {
				r.readOnce(open[i])
			}
		})
		next := clock.Forever
		open = slices.DeleteFunc(open, func(a *audit) bool { return a.done })
		for _, a := range open {
			next = min(next, r.began+a.settle, run.Now()+max(a.settle/auditRounds, auditPause))
		}
		if len(open) == 0 || r.unanswered.Load() >= maxUnanswered || !clock.Until(run, next, stop) {
			return
		}
	}
}

func (r *auditor) readOnce(a *audit) {
	last := r.run.Now() >= r.began+a.settle
	read := func(route int) (seen results.Readout) {
		for attempt := range readAttempts {
			r.run.Sleep(time.Duration(attempt) * readPause)
			r.client.awaitSlot()
			seen = a.key.Readout(r.run, a.key.Request(route))
			if seen.Problem == "" || !last {
				break
			}
		}
		return seen
	}
	// The cache comes first: a write that leaves it in between has reached the store.
	for route, view := range a.key.Views {
		if last && a.latest != nil && view != nil && route != a.route {
			a.record.Elsewhere = append(a.record.Elsewhere, read(route))
		}
	}
	previous, stored := a.record.Stored, read(a.route)
	switch {
	case stored.Problem == "":
		r.unanswered.Store(0)
		moved := previous.Sent != 0 && previous.Value != stored.Value
		a.record.Late = a.record.Late || moved && stored.Ended >= r.began+a.settle*3/4
	case !last:
		return
	default:
		r.unanswered.Add(1)
	}
	a.record.Stored = stored
	a.done = last || !stored.Hit && (a.latest == nil || stored.Value == a.latest.Value)
	if a.done {
		r.recorder.Audit(a.record)
	}
}
