package diagnose

import (
	"cmp"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/forms"
	"github.com/cachedrill/cachedrill/results"
)

// keyHistory is what the recording has of one written key.
type keyHistory struct {
	writes    []results.Write
	audits    []results.Audit
	sightings []results.Sighting
	rounds    []results.Round
}

// keyIndex finds a key's records. They are copied only for the few keys that are looked into.
type keyIndex struct {
	writes    byKey[results.Write]
	audits    byKey[results.Audit]
	sightings byKey[results.Sighting]
	rounds    byKey[results.Round]
	// respelt has those keys, with the values that were read spelt as they were written.
	respelt map[string]*keyHistory
}

func indexKeys(rec *results.Recording) *keyIndex {
	return &keyIndex{
		writes:    sortByKey(rec.Writes, func(w *results.Write) string { return w.Key }),
		audits:    sortByKey(rec.Audits, func(a *results.Audit) string { return a.Key }),
		sightings: sortByKey(rec.Sightings, func(s *results.Sighting) string { return s.Key }),
		rounds:    sortByKey(rec.Rounds, func(r *results.Round) string { return r.Key }),
		respelt:   map[string]*keyHistory{},
	}
}

// byKey is a list of records, and their places in order of key.
type byKey[T any] struct {
	records []T
	keyOf   func(*T) string
	order   []int
}

func sortByKey[T any](records []T, keyOf func(*T) string) byKey[T] {
	order := make([]int, len(records))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int { return cmp.Or(strings.Compare(keyOf(&records[i]), keyOf(&records[j])), i-j) })
	return byKey[T]{records, keyOf, order}
}

// of returns a copy of the key's records, in their own order.
func (b byKey[T]) of(key string) (records []T) {
	keyAt := func(i int) string { return b.keyOf(&b.records[b.order[i]]) }
	for i := sort.Search(len(b.order), func(i int) bool { return keyAt(i) >= key }); i < len(b.order) && keyAt(i) == key; i++ {
		records = append(records, b.records[b.order[i]])
	}
	return records
}

// history has the key's sightings and rounds on one route only.
func (t *timeline) history(key, route string) keyHistory {
	index := t.keys()
	if index.respelt[key] == nil {
		index.respelt[key] = &keyHistory{index.writes.of(key), index.audits.of(key), index.sightings.of(key), index.rounds.of(key)}
		t.respell(index.respelt[key])
	}
	h := *index.respelt[key]
	h.sightings = slices.DeleteFunc(slices.Clone(h.sightings), func(s results.Sighting) bool { return s.Route != route })
	h.rounds = slices.DeleteFunc(slices.Clone(h.rounds), func(r results.Round) bool { return r.Route != route })
	return h
}

func (t *timeline) respell(h *keyHistory) {
	for i := range h.sightings {
		s := &h.sightings[i]
		s.Value = t.asWritten(s.Value, h.writes, s.FirstEnd)
	}
	for i := range h.rounds {
		r := &h.rounds[i]
		r.Answers = slices.Clone(r.Answers)
		for j := range r.Answers {
			r.Answers[j].Value = t.asWritten(r.Answers[j].Value, h.writes, r.LastSent)
		}
	}
}

// asWritten returns the written value that a route showed in another form at some time, such as 5237 for "$52.37", or else the value itself.
func (t *timeline) asWritten(shown results.Value, writes []results.Write, at time.Duration) results.Value {
	const maxCandidates = 8
	sent := sort.Search(len(writes), func(i int) bool { return writes[i].Sent > at })
	recent := writes[max(sent-maxCandidates, 0):sent]
	if !t.Plan.Strict || shown.Absent || slices.ContainsFunc(recent, func(w results.Write) bool { return w.Value == shown }) {
		return shown
	}
	for _, w := range slices.Backward(recent) {
		if form, shows := forms.Shows(shown.Text, w.Value.Text); shows && !form.Rounded {
			return w.Value
		}
	}
	return shown
}
