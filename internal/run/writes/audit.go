package writes

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// A key is read at most auditRounds times while it settles, and no more often than auditPause.
	auditRounds = 20
	auditPause  = 100 * time.Millisecond
	// After maxUnanswered keys in a row the target is taken to be gone. Waiting out
	// the timeouts of a thousand more would only delay the restore.
	maxUnanswered = 20
	// For stale_window alone, only keys that raise a question are read beyond maxRoutineAudits.
	maxRoutineAudits = 1000
)

// audit is a written key as one route to the source of truth shows it.
type audit struct {
	key    *Key
	route  int
	settle time.Duration
	// latest is the newest acknowledged write, or nil if there is none to wait for.
	latest *acknowledgedWrite
	// forLoss is set if lost_writes needs it. Otherwise it waits only while the key has a value that is known to be older.
	forLoss bool
	done    bool
	// record is nil before the first read, and after the last.
	record *results.Audit
}

// audits lists the changed keys, if an assertion needs them read from the source of truth. For stale_window
// that tells an old copy from a write that was never stored, and a wrong value from someone else's.
func (ks *Keys) audits() []*audit {
	forLoss := ks.profile.HasAssertionOn(metric.LostWrites.Name)
	if !forLoss && !ks.profile.HasAssertionOn(metric.StaleWindow.Name) {
		return nil
	}
	var audits []*audit
	for _, key := range ks.All {
		first := len(audits)
		if !forLoss && first >= maxRoutineAudits && !key.raisesQuestions() {
			continue
		}
		for _, u := range key.uses {
			write := u.route
			if write.Truth() == "" || !u.changed {
				continue
			}
			a := find(audits[first:], func(a *audit) bool { return a.route == ks.readRoute(write.Truth()) })
			if a == nil {
				a = &audit{key: key, route: ks.readRoute(write.Truth()), forLoss: forLoss}
				audits = append(audits, a)
			}
			// A source that is the only route to show the write may be the stale one, so waiting for it proves nothing.
			if forLoss || !slices.Equal(write.seenBy, []int{a.route}) {
				a.settle, a.latest = max(a.settle, write.Settle), later(a.latest, u.latest)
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
	if a.record == nil {
		a.record = &results.Audit{Key: a.key.ID, Route: a.key.keys.readNames[a.route]}
	}
	last := r.run.Now() >= r.began+a.settle
	read := func(route int) (seen results.Readout) {
		for attempt := range readAttempts {
			r.run.Sleep(time.Duration(attempt) * readPause)
			r.client.awaitSlot()
			request := a.key.Request(route)
			request.AsWriter = route == a.route
			seen = a.key.Readout(r.run, request)
			if seen.Problem == "" {
				r.client.adapt(false, &target.Reply{}, 0) // speeds up, as the restore does
			}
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
	arrived := a.latest == nil || showsValue(stored, a.latest.Write().Value)
	a.done = last || !stored.Hit && arrived || !a.forLoss && (stored.Hit || !stored.Original && !a.key.wrote(stored.Value))
	if a.done {
		if !arrived {
			a.record.Reply = a.key.keys.describeKept(a.latest.answer)
		}
		r.recorder.Audit(*a.record)
		a.record = nil
	}
}

func (k *Key) wrote(v results.Value) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.ContainsFunc(k.writes, func(w sentWrite) bool { return w.value == v })
}

// raisesQuestions reports whether the key's last write has not been seen, or a route has shown only something else.
func (k *Key) raisesQuestions() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.writes) > 0 && !k.writes[len(k.writes)-1].seen ||
		slices.ContainsFunc(k.uses, func(u *routeUse) bool { return u.uncertain }) ||
		slices.ContainsFunc(k.Views, func(v *View) bool { return v != nil && v.hadOther && !v.shown.Load() })
}
