package writes

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/results"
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

// Restore puts back every key that a write may have changed, and reads it back.
func (ks *Keys) Restore() Report {
	c := ks.newClient(SideRate(ks.profile))
	ks.restore(c, ks.All)
	report := ks.report()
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

// queue has what is left to do for one key. Its restores go one after another.
type queue struct {
	restores []*restore
	next     time.Duration
}

// restore works in rounds, so that a key which is being waited for holds up no other.
func (ks *Keys) restore(c *client, keys []*Key) {
	var open []*queue
	for _, k := range keys {
		q := &queue{}
		for _, o := range k.originals {
			if o.pending {
				q.restores = append(q.restores, newRestore(k, o))
			}
		}
		if len(q.restores) > 0 {
			open = append(open, q)
		}
	}
	total := len(open)
	var ended atomic.Int64
	defer ks.showProgress(func() string {
		return fmt.Sprintf("Restoring: %s of %s done; the rest are being sent, read back, or watched for a late write.", units.Count(ended.Load()), units.Counted(total, "key"))
	})()
	for lastRound := false; len(open) > 0; {
		next := slices.MinFunc(open, func(a, b *queue) int { return cmp.Compare(a.next, b.next) }).next
		if next == clock.Forever {
			// Only keys with an unanswered write are left, and they get their last read now that all else is done.
			lastRound, next = true, 0
			for _, q := range open {
				q.next = 0
			}
		}
		ks.system.Clock.Sleep(max(next-ks.now(), 0))
		due := slices.DeleteFunc(slices.Clone(open), func(q *queue) bool { return q.next > max(ks.now(), next) })
		c.each(len(due), func(i int) {
			if due[i].advance(c, lastRound) {
				ended.Add(1)
			}
		})
		open = slices.DeleteFunc(open, func(q *queue) bool { return len(q.restores) == 0 })
	}
}

// advance reports whether the key is done.
func (q *queue) advance(c *client, lastRound bool) bool {
	for len(q.restores) > 0 {
		r := q.restores[0]
		// A key's later restores need not wait for the very end.
		q.next = r.step(c, lastRound || len(q.restores) > 1)
		if r.original.pending {
			return false
		}
		q.restores = q.restores[1:]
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
				report.Repaired = append(report.Repaired, results.Damage{Key: k.ID, Route: o.used[0].name, Fields: o.outcome.repaired})
			}
			if o.outcome.left != "" {
				unrestored := k.entry(o, o.used[0]).Unrestored(o.outcome.left)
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
