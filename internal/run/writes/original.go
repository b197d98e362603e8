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
	absent bool
	// byOthers is set once a value that someone else wrote has taken the first one's place.
	byOthers bool
	// stays is set while that value is the key's latest, so that no restore may be sent.
	stays bool
	// routes restore it: the key's update routes, and the opposite of one that creates or deletes it.
	routes []*route
	// used has those of them that a write has called for. No other is sent, or journalled.
	used []*route
	// checks are the reads that can prove the restore. With hasSource, the first shows what is stored.
	checks    []*check
	hasSource bool
	// unconditional is set for a journal of format 1. That lacks the written values, so none can be told from another's.
	unconditional bool

	// reply is the whole reply of documentCheck. Its body is nil if there is nothing to damage.
	reply document
	// masked is that body as the journal may have it.
	masked string
	// noise is how many words of a reply that is no JSON differ between two reads.
	noise int
	// recent is the latest reply from before a write, if that did not come from a cache, and readAt its time.
	recent document
	readAt time.Duration
	// watched names the routes for which the replies just before and just after a write were compared,
	// and changed has a fingerprint of each field that differed.
	watched []string
	changed map[string]string
	// backToBack is set if those two reads were a canary's, and so close together that no other writer is likely between them.
	backToBack bool
	// damaged is set if an earlier process found damage, and may have repaired it.
	damaged bool
	// unexplained is a value that the key held after an earlier restore.
	unexplained *results.Value
	// converted, if set, is what to send so that the store will show the original.
	converted *value

	// listed is set while the journal has it as pending.
	listed bool
	// pending is set from its first write until a restore ends, and outcome says how the last one did.
	pending bool
	outcome outcome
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
	at := slices.IndexFunc(o.checks, func(c *check) bool { return c.route != database })
	if at < 0 {
		return nil
	}
	return o.checks[at]
}

func (o *original) usedThat(effect target.Effect) []*route {
	return slices.DeleteFunc(slices.Clone(o.used), func(r *route) bool { return r.Does() != effect })
}

// keepReply is slow for a large reply, so it is called without the key's mu, and its result with it.
func (k *Key) keepReply(o *original, r reading) (keep func()) {
	masked := k.set.maskReply(r.body)
	return func() { o.reply, o.masked = document{r.body, r.text}, masked }
}

// patience is how long a write may take to land and to be shown.
func (k *Key) patience(o *original) time.Duration {
	var settle time.Duration
	for _, r := range o.routes {
		settle = max(settle, r.Settle)
	}
	return k.set.profile.Target.Timeout + settle
}

// restoreRoute returns the route that takes a use back, or nil if there is none.
func (k *Key) restoreRoute(u *use) *route {
	switch does := u.route.Does(); {
	case !u.route.Restores(), k.absent && does != target.Create:
		return nil
	case k.absent, does == target.Delete:
		return k.set.route(k.set.profile.Target.Opposite(u.route.Write))
	}
	return u.route
}

// sortOriginals brings a key back into existence before anything of it is updated.
func (k *Key) sortOriginals() {
	place := func(o *original) int {
		return min(slices.IndexFunc(o.routes, func(r *route) bool { return r.Does() == target.Create }), 0)
	}
	slices.SortStableFunc(k.originals, func(a, b *original) int { return place(b) - place(a) })
}

// History lets the runs of one command share what the first of them learnt. The zero value is ready.
type History struct {
	keys map[string]*Key
	// tried has each write route that has had its canary write, by name.
	tried map[string]*route
}

// Remember has this run read no original again that an earlier run's value may still be hiding.
func (ks *Keys) Remember(history *History) {
	if history != nil {
		ks.history = history
	}
}

// inherit takes over the values that earlier runs wrote to the key, and returns it as the last of them had it.
func (h *History) inherit(k *Key) *Key {
	earlier := h.keys[k.ID]
	if earlier != nil {
		earlier.retireWrites()
		k.earlier = earlier.earlier
	}
	return earlier
}

func (h *History) keep(ks *Keys) {
	if h.keys == nil {
		h.keys = map[string]*Key{}
	}
	for _, k := range ks.All {
		h.keys[k.ID] = k
	}
}

// retireWrites keeps only the values of writes that are over and done with.
func (k *Key) retireWrites() {
	for _, w := range k.writes {
		k.earlier = withValue(k.earlier, w.value)
	}
	k.writes, k.taken, k.blocked = nil, nil, ""
}

func withValue(values map[results.Value]bool, v results.Value) map[results.Value]bool {
	if values == nil {
		values = map[results.Value]bool{}
	}
	if !v.Absent {
		values[v] = true
	}
	return values
}
