package assertions

import (
	"fmt"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/forms"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// WrongValue is a value that a route returned for a written key, and that the source of truth denies.
type WrongValue struct {
	*results.Sighting
	// Written is the key's own value, which should have been returned.
	Written results.Value
	// Of is the other key to which the value had been written, if any.
	Of string
	// Garbled is set if it cannot be an old value either: it came with the version of Written, or is blank.
	Garbled bool
}

// WrongValues lists them in the order of their keys' first writes.
func WrongValues(rec *results.Recording) (all []WrongValue) {
	for _, key := range writtenKeys(rec) {
		for _, s := range key.sightings {
			if odd := key.odd[s]; odd.instead != nil {
				all = append(all, odd.WrongValue)
			}
		}
	}
	return all
}

// oddValue is a value that was read, that no write explains, and that no version excuses. It blocks a pass.
type oddValue struct {
	WrongValue
	// instead is the write that should have been shown, if the source of truth says so. Without one the value is only in doubt.
	instead *write
	// what says what is odd about it.
	what string
}

func (v oddValue) String() string {
	return fmt.Sprintf("%s returned %s, %s", keyOnRoute(v.Key, v.Route), quoteValue(v.Value), v.what)
}

// valueReader tells what one key's values stand for.
type valueReader struct {
	key *writtenKey
	// exact has the values that need no explaining, and before those that each route showed in preflight.
	exact  map[results.Value]bool
	before map[string]results.Readout
	// byFingerprint and byVersion have the writes that were not refused.
	byFingerprint map[uint64][]*write
	byVersion     map[results.Version]*write
	// stored is what the source of truth held after the run, if that is known, and storedWrite the write that it is.
	stored      *results.Readout
	storedWrite *write
}

func newValueReader(plan results.Plan, key *writtenKey) *valueReader {
	r := &valueReader{
		key: key, exact: map[results.Value]bool{}, before: map[string]results.Readout{},
		byFingerprint: map[uint64][]*write{}, byVersion: map[results.Version]*write{},
	}
	for _, s := range key.sightings {
		if s.FirstEnd+key.clockError < key.writes[0].Sent {
			r.exact[s.Value] = true
		}
		if s.FirstEnd < 0 {
			r.before[s.Route] = results.Readout{Value: s.Value, Version: s.Version}
		}
	}
	for _, w := range key.writes {
		r.exact[w.Value] = true
		if w.Outcome == results.Refused {
			continue
		}
		fingerprint := forms.Fingerprint(w.Value.Text)
		r.byFingerprint[fingerprint] = append(r.byFingerprint[fingerprint], w)
		if w.Version.Known {
			r.byVersion[w.Version] = w
		}
		if audit, _ := key.audits.of(plan, w); audit != nil {
			r.stored = &audit.Stored
		}
	}
	if r.stored != nil {
		stored := r.respell(r.stored)
		r.storedWrite, _ = find(key.writes, func(w *write) bool { return w.Value == stored.Value && w.Outcome != results.Refused })
	}
	return r
}

// formOf returns the one write of which a value is a rounded, converted or formatted form, or nil. With
// 5237 written, "$52.37" is that write. With 5237 and 5241 written, "$52" is neither, unless its version says.
func (r *valueReader) formOf(route string, v results.Value, version results.Version, ended time.Duration) *write {
	if v.Absent {
		return nil
	}
	if w := r.byVersion[version]; w != nil && w.Value != v {
		// A store that has shown a write just as it was sent does not round.
		mayRound := !r.exact[v] && !r.storesVerbatim() && forms.IsNear(v.Text, w.Value.Text)
		if form, ok := r.shows(route, v, w); ok && (!r.exact[v] || form.Rounded && !r.storesVerbatim()) || mayRound {
			return w
		}
		return nil
	}
	if r.exact[v] {
		return nil
	}
	// Only the latest few can have been rounded to this, unless the route is far behind.
	const maxCandidates = 8
	writes := r.key.writes
	sent := sort.Search(len(writes), func(i int) bool { return writes[i].Sent > ended+r.key.clockError })
	alike := r.byFingerprint[forms.Fingerprint(v.Text)]
	for _, candidates := range [][]*write{alike[:min(len(alike), maxCandidates)], writes[max(sent-maxCandidates, 0):sent]} {
		matches := slices.DeleteFunc(slices.Clone(candidates), func(w *write) bool {
			_, ok := r.shows(route, v, w)
			return !ok || w.Outcome == results.Refused || w.Sent > ended+r.key.clockError
		})
		if len(matches) == 1 {
			return matches[0]
		}
	}
	return nil
}

func (r *valueReader) storesVerbatim() bool {
	return r.stored != nil && !r.stored.Original && r.exact[r.stored.Value]
}

// shows allows for another unit only where that is not new. If the store and the page
// both had 4900, and the store now has 5237, then 523700 on the page is a bug.
func (r *valueReader) shows(route string, v results.Value, w *write) (forms.Form, bool) {
	form, ok := forms.Shows(v.Text, w.Value.Text)
	if original, known := r.originalForm(route); ok && known && r.storesVerbatim() {
		ok = form.Power == original.Power
	}
	return form, ok && !w.Value.Absent
}

// originalForm says how the route showed the original. It is not known if the route makes another value of it, as by adding tax.
func (r *valueReader) originalForm(route string) (form forms.Form, known bool) {
	before, read := r.before[route]
	for _, original := range r.key.originals {
		if form, ok := forms.Shows(before.Value.Text, original.Text); read && ok {
			return form, true
		}
	}
	return form, false
}

// respell gives a readout the value of the write that it shows in another form.
func (r *valueReader) respell(read *results.Readout) *results.Readout {
	if read == nil || read.Problem != "" {
		return read
	}
	w := r.formOf("", read.Value, read.Version, read.Ended)
	if w == nil || read.Original && r.byVersion[read.Version] != w {
		return read
	}
	respelt := *read
	respelt.Value, respelt.Original = w.Value, false
	return &respelt
}

// checkValues replaces each sighting of a write in another form by one of the write itself, and notes the odd values.
// elsewhere names another key to which the value was written, if there is one.
func (r *valueReader) checkValues(elsewhere func(s *results.Sighting, faithful bool) string) {
	k := r.key
	// shown has the routes that are known to show what is stored, and not something made of it.
	shown := map[string]bool{}
	for i, s := range k.sightings {
		if w := r.formOf(s.Route, s.Value, s.Version, s.FirstEnd); w != nil && !s.Overflow {
			k.sightings[i] = new(*s)
			k.sightings[i].Value = w.Value
		}
		if s.FirstEnd >= k.writes[0].Sent && !shown[s.Route] {
			v := k.sightings[i].Value
			shown[s.Route] = slices.ContainsFunc(r.byFingerprint[forms.Fingerprint(v.Text)], func(w *write) bool { return w.Value == v })
		}
	}
	for _, s := range k.sightings {
		// A value that the canary's write left garbled is there before the load, and is no original for that.
		if r.exact[s.Value] && (s.Value != r.before[s.Route].Value || !r.wentBlank(s)) || s.Overflow || s.Value.Absent {
			continue
		}
		_, faithful := r.originalForm(s.Route)
		faithful = faithful || shown[s.Route]
		if odd := r.explain(s, faithful, elsewhere(s, faithful)); odd.what != "" {
			if k.odd == nil {
				k.odd = map[*results.Sighting]oddValue{}
			}
			odd.Sighting = s
			if odd.instead != nil {
				odd.Written = odd.instead.Value
			}
			k.odd[s] = odd
		}
	}
}

// explain says what is odd about a value that is neither a write nor an original. It leaves alone what may be
// someone else's write, and on a route that is not faithful, what the route may have made of a write.
//
// A value is wrong, and not merely odd, only if the source of truth ended with one of the run's writes. Those
// are unique, so nobody else wrote after it, and from then on any other value is either old or was never stored.
func (r *valueReader) explain(s *results.Sighting, faithful bool, elsewhere string) (odd oddValue) {
	versioned, last := r.byVersion[s.Version], r.storedWrite
	if last != nil && (last.Outcome != results.Acknowledged || !slices.Contains(last.seenBy, s.Route)) {
		last = nil
	}
	blank := r.wentBlank(s)
	// Someone else's write has a version of its own, from before the last that was stored.
	byOthers := s.Version.Known && versioned == nil && !r.hadVersion(s) && (last == nil || !last.Version.Known || s.Version.Number < last.Version.Number)
	switch {
	case elsewhere != "" && last != nil:
		odd.Of, odd.instead = elsewhere, last
		odd.what = "which was written only to " + metric.Quote(elsewhere)
	case byOthers, !faithful && !blank:
	case versioned != nil:
		odd.what = fmt.Sprintf("with the version %d that the write of %s got", s.Version.Number, quoteValue(versioned.Value))
		if last != nil {
			odd.Garbled, odd.instead = true, versioned
		}
	case last != nil:
		odd.Garbled, odd.instead = blank, last
		odd.what = "which this run did not write, and the source of truth does not have"
	case r.hadVersion(s):
		odd.what = fmt.Sprintf("with the version %d that another value had before the run", s.Version.Number)
	}
	return odd
}

// wentBlank reports whether a value is blank although the key's original was not.
func (r *valueReader) wentBlank(s *results.Sighting) bool {
	return forms.IsBlank(s.Value.Text) && slices.ContainsFunc(r.key.originals, func(v results.Value) bool { return !forms.IsBlank(v.Text) })
}

func (r *valueReader) hadVersion(s *results.Sighting) bool {
	return s.Version.Known && s.Version == r.before[s.Route].Version
}

// readValues is what a strict run adds to its keys: it recognises forms of values, odd values, and writes that were not stored.
func readValues(rec *results.Recording, keys []writtenKey) {
	type sighted struct {
		key, route  string
		fingerprint uint64
	}
	// Only an odd value needs these tables, and most runs have none.
	firstWrites := sync.OnceValue(func() map[uint64]*write { return firstWritesOf(keys) })
	seen := sync.OnceValue(func() map[sighted]bool {
		seen := map[sighted]bool{}
		for i := range rec.Sightings {
			if s := &rec.Sightings[i]; s.FirstEnd >= 0 {
				seen[sighted{s.Key, s.Route, forms.Fingerprint(s.Value.Text)}] = true
			}
		}
		return seen
	})
	// A route that adds tax can come upon another key's value by chance. It does not if that key shows the value there too.
	elsewhere := func(s *results.Sighting, faithful bool) string {
		fingerprint := forms.Fingerprint(s.Value.Text)
		w := firstWrites()[fingerprint]
		if w == nil || w.Key == s.Key || w.Sent > s.FirstEnd+keys[0].clockError || !faithful && !seen()[sighted{w.Key, s.Route, fingerprint}] {
			return ""
		}
		if _, same := forms.Shows(s.Value.Text, w.Value.Text); !same {
			return ""
		}
		return w.Key
	}
	for i := range keys {
		key := &keys[i]
		r := newValueReader(rec.Plan, key)
		r.checkValues(elsewhere)
		r.respellReadouts(rec.Plan)
		key.findUnstored(rec.Plan)
	}
}

// firstWritesOf has the earliest write of each value that was not refused, by fingerprint.
func firstWritesOf(keys []writtenKey) map[uint64]*write {
	firsts := map[uint64]*write{}
	for _, key := range keys {
		for _, w := range key.writes {
			fingerprint := forms.Fingerprint(w.Value.Text)
			if first := firsts[fingerprint]; fingerprint != 0 && w.Outcome != results.Refused && (first == nil || w.Sent < first.Sent) {
				firsts[fingerprint] = w
			}
		}
	}
	return firsts
}

// respellReadouts works on copies, since judging leaves the recording as it is.
func (r *valueReader) respellReadouts(plan results.Plan) {
	all, done := r.key.audits, map[*results.Audit]bool{}
	for _, w := range r.key.writes {
		if w.ReadBack != nil || w.Stored != nil {
			w.Write = new(*w.Write)
			w.ReadBack, w.Stored = r.respell(w.ReadBack), r.respell(w.Stored)
		}
		audit, _ := all.of(plan, w)
		if audit == nil || done[audit] {
			continue
		}
		own := *audit
		own.Stored, own.Elsewhere = *r.respell(&audit.Stored), nil
		for _, read := range audit.Elsewhere {
			own.Elsewhere = append(own.Elsewhere, *r.respell(&read))
		}
		all[[2]string{own.Key, own.Route}], done[&own] = &own, true
	}
}
