package writes

import "time"

// A write overwrites whatever someone else has stored since the key's source was last read. The read of readAhead leaves
// room for a slow source, and stays good for seconds. So the source is read once more, as late as its speed allows.
const (
	// lastReadMargin is added to twice the time that the source took lately. A last read is not sent over maxLastLead before its write.
	lastReadMargin, maxLastLead = 10 * time.Millisecond, readAhead / 2
	// A workload has one last read for each lastReadGap, and may save up maxLastReads. More would add to a heavy load of writes.
	lastReadGap, maxLastReads = 50 * time.Millisecond, 32
)

// lastReadBudget is the time up to which a workload's last reads are paid for.
type lastReadBudget struct{ paidUntil time.Duration }

func (b *lastReadBudget) take(due time.Duration) bool {
	next := max(b.paidUntil, due) + lastReadGap
	if next > due+maxLastReads*lastReadGap {
		return false
	}
	b.paidUntil = next
	return true
}

// planLastRead has the key's source read just before a write. hadRead says that one of readAhead comes before it too.
func (g *guard) planLastRead(k *Key, u *routeUse, due time.Duration, hadRead bool) {
	spread := g.lead - readAhead
	g.reads.At(due-maxLastLead, func() {
		lead := 2*time.Duration(g.client.lastTook.Load()) + lastReadMargin + spread
		if lead > maxLastLead && hadRead {
			return
		}
		g.reads.At(due-lead, func() {
			if g.run.Now() < due && !g.isBackingOff() {
				g.readLast(k, u)
			}
		})
	})
}

// readLast looks only for someone else's value. It may be overtaken by the write, so its reply is no part of a comparison.
func (g *guard) readLast(k *Key, u *routeUse) {
	k.mu.Lock()
	o := u.original
	source := o.checks[0]
	u.followed = false
	k.mu.Unlock()
	r := k.read(g.client, source.route)
	if k.classify(o, source, r) != holdsOther {
		return
	}
	if !k.isOthersValue(o, source) {
		k.block(valueUnexplained) // a further write would hide it
		return
	}
	k.noteWholeReply(o, source, r, true)
	err := k.adopt(o, source, r)
	if err != nil {
		g.stop(err.Error())
	}
}
