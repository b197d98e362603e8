package assertions

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// findUnstored marks the acknowledged writes that took no effect, as when a form answers 200 with its
// errors. No cache can be blamed for not showing those.
//
// No read may have shown the write, and the source of truth must have had an older value: after the run, or
// right after a reply that complained. Without a complaint, a source that is the only route to show
// the write is no proof, since it may be the stale one.
func (k *writtenKey) findUnstored(plan results.Plan) {
	seen := map[results.Value]bool{}
	see := func(read *results.Readout) {
		if read != nil && read.Problem == "" {
			seen[read.Value] = true
		}
	}
	for _, s := range k.sightings {
		seen[s.Value] = true
	}
	for _, w := range k.writes {
		see(w.ReadBack)
		see(w.Stored)
		if audit, _ := k.audits.of(plan, w); audit != nil {
			see(&audit.Stored)
			for i := range audit.Elsewhere {
				see(&audit.Elsewhere[i])
			}
		}
	}
	values := k.byValue()
	for _, w := range k.writes {
		if w.Outcome != results.Acknowledged || seen[w.Value] {
			continue
		}
		lacks := func(read *results.Readout) bool {
			return read != nil && read.Problem == "" && values.predates(*read, w)
		}
		audit, _ := k.audits.of(plan, w)
		if w.Complained {
			w.unstored = lacks(w.Stored) || audit != nil && lacks(&audit.Stored)
		} else {
			w.unstored = audit != nil && lacks(&audit.Stored) && !slices.Equal(w.seenBy, []string{audit.Route})
		}
	}
}

// turnedDown reports whether the target said that it did not take the write, and nothing shows that it did.
// A redirect says so if the write could not be read back, since that is how a lapsed login is answered.
func (w *write) turnedDown() bool {
	return w.Outcome == results.Refused || w.Complained && w.unstored || w.Outcome == results.Uncertain && w.Stored != nil && w.known == never
}

// describeRefusal says what became of a write that was turned down or not stored, and quotes its reply.
func (all audits) describeRefusal(plan results.Plan, w *write) string {
	what := "was not stored"
	switch {
	case w.Unsent:
		what = "could not be sent"
	case w.Outcome == results.Refused:
		what = "was refused"
	}
	return withReply(fmt.Sprintf("a write to %s %s", metric.Quote(w.Key), what), all.replyTo(plan, w))
}

// replyTo returns what is known of a write's reply. An audit has that of the key's last write, which will do for the others.
func (all audits) replyTo(plan results.Plan, w *write) string {
	if audit, _ := all.of(plan, w); audit != nil && w.Outcome == results.Acknowledged {
		return cmp.Or(w.Reply, audit.Reply)
	}
	return cmp.Or(w.Reply, w.Cause)
}

// withReply is like because, with room for a reply that was shortened when it was recorded.
func withReply(text, reply string) string {
	if reply == "" {
		return text
	}
	return fmt.Sprintf("%s: %.250q", text, reply)
}

// discards counts a scope's writes that tested nothing.
type discards struct {
	all, failed int
	refused     occurrences
}

// doubt says why too few writes are left for a pass, or is empty. Up to 1% may have been refused. Writes that
// fail in an outage are what a drill is there to cause, so those are a doubt only if they are most of all.
func (d *discards) doubt(plan results.Plan) string {
	switch {
	case !plan.Strict:
	case overOnePercent(int64(d.refused.count), int64(d.all)):
		return fmt.Sprintf("%s of %s tested nothing, and at most 1%% may: %s", units.Count(d.refused.count), units.Counted(d.all, "write"), d.refused.first)
	case 2*d.failed > d.all:
		return fmt.Sprintf("%s of %s failed, and so tested nothing; send more of them while the target is up", units.Count(d.failed), units.Counted(d.all, "write"))
	}
	return ""
}
