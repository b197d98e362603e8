package writes

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// original is what a key held before the run, according to one source, and how to put that back.
// During the load the key's mu guards it.
type original struct {
	// value is the snapshot of the entry if the target is a cache.
	value
	// routes restore it: the key's update routes, and the opposite of one that creates or deletes it.
	routes []*route
	// usedRoutes has those of them that are needed to take back a write of this run. No other is sent, or journalled.
	usedRoutes []*route
	// checks are the reads that can prove the restore. With hasSource, the first shows what is stored.
	checks []*check

	// reply is the whole reply of documentCheck, or nil if there is nothing to damage.
	reply *keptReply
	// recent is the latest reply from before a write, if that did not come from a cache, and recentAt its time.
	recent   *keptReply
	recentAt time.Duration
	// comparedRoutes names the routes for which the replies just before and just after a write were compared,
	// and changed has a fingerprint of each field that differed.
	comparedRoutes []string
	changed        map[string]string
	// unexplained is a value that the key held after an earlier restore.
	unexplained *results.Value
	// converted, if set, is what to send so that the store will show the original.
	converted *value
	// outcome says how the last restore ended. It is replaced, and never changed.
	outcome *outcome

	// The small fields come last, where they need no padding.

	// noise is how many words of a reply that is no JSON differ between two reads.
	noise int32
	// rereads counts the replies that were kept after the first, up to maxRereads.
	rereads           uint8
	absent, hasSource bool
	// byOthers is set once a value that someone else wrote has taken the first one's place.
	byOthers bool
	// leaveAsIs is set while that value is the key's latest, so that no restore may be sent.
	leaveAsIs bool
	// unconditional is set for a journal of format 1. That lacks the written values, so none can be told from another's.
	unconditional bool
	// backToBack is set if the two reads that were compared were a canary's, and so close together that no other writer is likely between them.
	backToBack bool
	// damaged is set if an earlier process found damage, and may have repaired it.
	damaged bool
	// inJournal is set while the journal has it as pending.
	inJournal bool
	// pending is set from its first write until a restore ends.
	pending bool
}

// check is one route on which a key is read back.
type check struct {
	// route indexes the read routes, or is database.
	route int
	// before is what it showed before the run, which may be the original in another form. It is nil if that is the original itself.
	before *results.Value
	// shown is set once it has shown one of this run's writes, and verbatim if that was just as it had been sent.
	shown, verbatim bool
	// wasAbsent is set if its last read was "not found".
	wasAbsent bool
}

// documentCheck is the one whose whole reply is searched for damage, or nil.
func (o *original) documentCheck() *check {
	return find(o.checks, func(c *check) bool { return c.route != database })
}

// isSource reports whether the check shows what is stored.
func (o *original) isSource(c *check) bool { return o.hasSource && c == o.checks[0] }

// disputedBy returns a route by which the original is that of another field, or nil. If the source gives a cost of 30,
// while a page had 49 and then showed the written price, which the source never did, restoring would set the price to 30.
func (k *Key) disputedBy(o *original) *check {
	if !o.hasSource || o.checks[0].shown || o.checks[0].verbatim || k.ComesAndGoes {
		return nil
	}
	return find(o.checks[1:], func(c *check) bool {
		return c.verbatim && c.before != nil && !k.earlierValues[*c.before] && o.contradicts(c.before.Text)
	})
}

func (o *original) checkOn(route int) *check {
	return find(o.checks, func(c *check) bool { return c.route == route })
}

func (o *original) usedRoutesThat(effect target.Effect) []*route {
	return slices.DeleteFunc(slices.Clone(o.usedRoutes), func(r *route) bool { return r.Does() != effect })
}

// maxDelay is how long a write may take to land and to be shown.
func (k *Key) maxDelay(o *original) time.Duration {
	var settle time.Duration
	for _, r := range o.routes {
		settle = max(settle, r.Settle)
	}
	return k.keys.profile.Target.Timeout + settle
}

// restoreRoute returns the route that takes a use back, or nil if there is none.
func (k *Key) restoreRoute(u *routeUse) *route {
	switch does := u.route.Does(); {
	case !u.route.Restores(), k.absent && does != target.Create:
		return nil
	case k.absent, does == target.Delete:
		return k.keys.opposite(u.route)
	}
	return u.route
}

// sortOriginals brings a key back into existence before anything of it is updated.
func (k *Key) sortOriginals() {
	order := func(o *original) int {
		return min(slices.IndexFunc(o.routes, func(r *route) bool { return r.Does() == target.Create }), 0)
	}
	slices.SortStableFunc(k.originals, func(a, b *original) int { return order(b) - order(a) })
}
