package writes

import (
	"bytes"
	"regexp"
	"slices"
	"sort"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/cachedrill/cachedrill/internal/base/forms"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

const (
	lastSlots = 1 << 16
	// A suspicion that comes to nothing costs the database a query. There may be suspicionBurst at once, and then one for each suspicionGap.
	suspicionGap   = 200 * time.Millisecond
	suspicionBurst = 10
	// clockSlack allows for a follower's clock being behind the leader's.
	clockSlack = 250 * time.Millisecond
)

// strayFinder finds replies that have a value which the run wrote to another key.
//
// Written values lie near the originals, so that alone is only a suspicion: k8 may have cost 5237 all along. It is
// cleared if k8 showed 5237 before that was written to k7, and otherwise the source of truth is asked, once.
// Even its denial is not enough, since k8 may be on sale, with 6546 stored and 5237 shown. It takes a second sign.
// Nothing here changes during the load but through atomics, so a read needs no lock.
type strayFinder struct {
	// keys is indexed as Keys.All is.
	keys    []keyPlan
	planned map[uint64]*plannedValue
	routes  []strayRoute
	// last remembers what keys showed. Two that share a slot push each other out, and may be asked about again.
	last []atomic.Uint64

	asking atomic.Bool
	// spentUntil is the time up to which the allowance of suspicions is used.
	spentUntil atomic.Int64
}

// strayRoute is what the finder knows of one read route.
type strayRoute struct {
	// watched is set if the route shows a written value, and from says when the first is due.
	watched bool
	from    time.Duration
	// ownSource is set if the route is its own source of truth. Only what it showed earlier can then deny a value.
	ownSource bool
	// restless is set once a key that the run does not write has changed there, so that a change proves nothing.
	restless atomic.Bool
}

func (r *strayRoute) watch(k *Key, route int, due time.Duration) {
	source := k.sourceBehind(route)
	if source == noSource {
		return
	}
	if !r.watched || due < r.from {
		r.from = due
	}
	r.watched, r.ownSource = true, r.ownSource || source == route
}

// sourceBehind returns the source of truth for what a read route shows of the key's writes.
func (k *Key) sourceBehind(route int) int {
	for _, u := range k.uses {
		if source := k.keys.sourceOf(u.route); source != noSource && slices.Contains(u.route.seenBy, route) {
			return source
		}
	}
	return noSource
}

// lastShown packs a key's hash, that of its value, and in the lowest bit whether the value was another key's.
type lastShown uint64

func (a lastShown) sameKey(b lastShown) bool   { return a>>32 == b>>32 }
func (a lastShown) sameValue(b lastShown) bool { return a>>1 == b>>1 }
func (a lastShown) isStray() bool              { return a&1 == 1 }

// slot returns where the request's key is remembered, and what stands for this value there.
func (f *strayFinder) slot(request *target.Request, fingerprint uint64) (*atomic.Uint64, lastShown) {
	// FNV-1a, since a simulation needs the same hash in every process.
	const prime, golden = 1099511628211, 0x9E3779B97F4A7C15
	hash := uint64(14695981039346656037) ^ uint64(request.Route)<<32 ^ uint64(request.Persona)<<16
	for _, b := range request.ID {
		hash = (hash ^ uint64(b)) * prime
	}
	hash = (hash ^ hash>>29) * golden
	return &f.last[hash>>16%lastSlots], lastShown(hash>>32<<32 | fingerprint*golden>>33<<1)
}

// FindStray says whether a reply could have given itself away as another key's, and whose it is if it did. ended is the
// time of the read. It neither allocates nor locks, except when it asks the source of truth about a new suspicion.
func (ks *Keys) FindStray(request *target.Request, reply *target.Reply, ended time.Duration) (checked bool, stray results.Stray) {
	f := ks.strays
	switch {
	case reply.Fate != results.Answered:
		return false, stray
	case reply.OtherKey != "":
		return true, results.Stray{Of: reply.OtherKey}
	case f == nil || !f.routes[request.Route].watched || !reply.HasValue || reply.Degraded || len(request.ID) == 0:
		return reply.HasID, stray
	}
	route, fingerprint := &f.routes[request.Route], forms.Fingerprint(reply.Value)
	checked = reply.HasID || ended >= route.from
	v := f.planned[fingerprint]
	slot, shown := f.slot(request, fingerprint)
	last := lastShown(slot.Load())
	if last.sameValue(shown) {
		if last.isStray() && v != nil && v.stray.Load() != nil {
			stray = *v.stray.Load()
		}
		return checked, stray
	}
	key, changed := ks.Find(request.ID), last.sameKey(shown)
	switch {
	case v == nil, ended < v.writes[0].due-clockSlack, f.mayHold(key, fingerprint):
		if changed && key == nil && !last.isStray() {
			route.restless.Store(true)
		}
		slot.Store(uint64(shown))
	case f.startAsking(ended + suspicionBurst*ks.suspicionGap()):
		switch found, cleared := ks.ask(request, reply, v, ended, last); {
		case found != nil:
			v.stray.Store(found)
			slot.Store(uint64(shown) | 1)
			checked, stray = true, *found
		case cleared:
			slot.Store(uint64(shown))
		}
		f.spentUntil.Store(int64(max(time.Duration(f.spentUntil.Load()), ended) + ks.suspicionGap()))
		f.asking.Store(false)
	}
	return checked, stray
}

// mayHold reports whether a value may be the written key's own. key is nil for any other.
func (f *strayFinder) mayHold(key *Key, fingerprint uint64) bool {
	if key == nil {
		return false
	}
	_, own := f.dueOf(key, fingerprint)
	return own || f.keys[key.Index].partial
}

// dueOf says whether a value is the key's own, and from when. One from before the load counts only if it is written to some key.
func (f *strayFinder) dueOf(key *Key, fingerprint uint64) (due time.Duration, own bool) {
	values := f.keys[key.Index].values
	at := sort.Search(len(values), func(i int) bool { return values[i].fingerprint > fingerprint }) - 1
	for ; at >= 0 && values[at].fingerprint == fingerprint; at-- {
		if values[at].due != heldBefore || f.planned[fingerprint] != nil {
			return values[at].due, true
		}
	}
	return 0, false
}

// startAsking lets one read at a time ask. Any other is passed over, and the key's next read may ask.
func (f *strayFinder) startAsking(allowedUntil time.Duration) bool {
	return time.Duration(f.spentUntil.Load()) < allowedUntil && f.asking.CompareAndSwap(false, true)
}

// suspicionGap shares the allowance among the workers.
func (ks *Keys) suspicionGap() time.Duration {
	if ks.load == nil {
		return suspicionGap
	}
	return suspicionGap * time.Duration(max(ks.load.workers, 1))
}

// ask settles a suspicion, unless a read fails or the write does not show yet. last is what the key's slot had.
func (ks *Keys) ask(request *target.Request, reply *target.Reply, v *plannedValue, now time.Duration, last lastShown) (stray *results.Stray, cleared bool) {
	at := slices.IndexFunc(v.writes, func(w plannedWrite) bool { return w.key.sourceBehind(request.Route) != noSource })
	if at < 0 {
		return nil, true
	}
	writer := v.writes[at].key
	s := suspicion{request: request, text: string(reply.Value), last: last, source: writer.sourceBehind(request.Route)}
	s.key = &Key{ID: string(request.ID), keys: ks, rank: request.Rank, persona: writer.persona}
	if _, shown := ks.strays.slot(request, 0); s.source == request.Route && (!last.sameKey(shown) || ks.strays.routes[request.Route].restless.Load()) {
		return nil, true
	}
	if s.source != request.Route {
		s.stored = s.key.readSource(s.source)
		if s.stored.problem != "" || s.stored.cached != "" {
			return nil, false
		}
		// The route may show another field of the record, such as a sale price.
		if _, same := forms.Shows(s.text, s.stored.text); !s.stored.absent && (same || hasField(s.stored.body, s.text)) {
			return nil, true
		}
	}
	for _, w := range v.writes {
		if now < w.due-clockSlack {
			break
		}
		if shown, shows := ks.showsWrite(w, request); shows {
			if s.source == request.Route || s.stored.absent || s.showedPlainly(w.key) || s.isBorneOut(w.key, shown) {
				return &results.Stray{Of: w.key.ID, Value: ks.redacted(results.NewValue(s.text)).Text}, false
			}
			cleared = true
		}
	}
	return nil, cleared
}

// suspicion is a reply with a value that was written to another key.
type suspicion struct {
	key     *Key
	request *target.Request
	text    string
	last    lastShown
	// stored is what the source has for the key.
	source int
	stored reading
}

// showedPlainly reports whether the key's previous value on the route was no computed one: it was what is stored, or the writer's too.
func (s *suspicion) showedPlainly(writer *Key) bool {
	f := s.key.keys.strays
	writers := f.keys[writer.Index].spelledOut()
	plain := slices.Concat(writers.Before, writers.Written, []uint64{forms.Fingerprint(s.stored.text)})
	if written := s.key.keys.Find(s.request.ID); written != nil {
		own := f.keys[written.Index].spelledOut()
		plain = append(plain, own.Written...)
		if len(own.Before) == 1 { // every route showed the same
			plain = append(plain, own.Before...)
		}
	}
	return slices.ContainsFunc(plain, func(fingerprint uint64) bool {
		_, shown := f.slot(s.request, fingerprint)
		return s.last.sameValue(shown)
	})
}

// isBorneOut reads the key once more. It may show what is stored by now, or have the writer's id or name in place of its own.
func (s *suspicion) isBorneOut(writer *Key, writersReply reading) bool {
	again := s.key.readLike(s.request)
	if again.problem != "" || again.absent {
		return false
	}
	if again.text != s.text {
		_, same := forms.Shows(again.text, s.stored.text)
		return same
	}
	identical := bytes.Equal(again.body, writersReply.body)
	swapped := func(theirs, ours string) bool {
		// Any page may have a 7 somewhere.
		telling := identical || len(theirs) >= 4 || forms.Number(theirs) == nil && len(theirs) >= 2
		return telling && theirs != ours && mentions(again.body, theirs) && !mentions(again.body, ours)
	}
	if swapped(writer.ID, s.key.ID) {
		return true
	}
	return isJSON(s.stored.body) && slices.ContainsFunc(fieldsOf(writer.readSource(s.source).body), func(f field) bool {
		ours := gjson.GetBytes(s.stored.body, f.path)
		return ours.Type == gjson.String && words.MatchString(f.text) && len(f.text) >= 4 && swapped(f.text, ours.Str)
	})
}

// mentions reports whether the body has the text, and not as part of a longer word or number.
func mentions(body []byte, text string) bool {
	pattern, err := regexp.Compile(`(^|[^\pL\pN])` + regexp.QuoteMeta(text) + `($|[^\pL\pN])`)
	return err == nil && pattern.Match(body)
}

func hasField(body []byte, text string) bool {
	return isJSON(body) && slices.ContainsFunc(fieldsOf(body), func(f field) bool {
		form, same := forms.Shows(text, f.text)
		return same && !form.Rounded
	})
}

// showsWrite reads the written key in the way that the suspect was read. If that shows the write or a later one,
// the value was in fact written, and the route does not make other numbers of what is stored, as by adding tax.
func (ks *Keys) showsWrite(w plannedWrite, like *target.Request) (reading, bool) {
	r := w.key.readLike(like)
	due, own := ks.strays.dueOf(w.key, forms.Fingerprint(r.text))
	return r, own && due >= w.due && r.problem == "" && !r.absent
}

func (k *Key) readLike(like *target.Request) reading {
	request := k.Request(like.Route)
	request.Persona, request.Query = like.Persona, like.Query
	r := k.keys.readNow(request)
	k.keys.countRead(k.keys.readNames[like.Route], false, r)
	return r
}
