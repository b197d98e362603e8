package diagnose

import (
	"cmp"
	"slices"
	"sort"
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
	// respelt is set once the values that were read are spelt as they were written.
	respelt bool
}

func indexKeys(rec *results.Recording) map[string]*keyHistory {
	keys := map[string]*keyHistory{}
	of := func(key string) *keyHistory {
		if keys[key] == nil {
			keys[key] = &keyHistory{}
		}
		return keys[key]
	}
	for _, w := range rec.Writes {
		of(w.Key).writes = append(of(w.Key).writes, w)
	}
	for _, a := range rec.Audits {
		of(a.Key).audits = append(of(a.Key).audits, a)
	}
	for _, s := range rec.Sightings {
		of(s.Key).sightings = append(of(s.Key).sightings, s)
	}
	for _, r := range rec.Rounds {
		of(r.Key).rounds = append(of(r.Key).rounds, r)
	}
	return keys
}

// history has the key's sightings and rounds on one route only.
func (t *timeline) history(key, route string) keyHistory {
	all := cmp.Or(t.keys()[key], &keyHistory{})
	if !all.respelt {
		t.respell(all)
	}
	h := *all
	h.sightings = slices.DeleteFunc(slices.Clone(h.sightings), func(s results.Sighting) bool { return s.Route != route })
	h.rounds = slices.DeleteFunc(slices.Clone(h.rounds), func(r results.Round) bool { return r.Route != route })
	return h
}

func (t *timeline) respell(h *keyHistory) {
	h.respelt = true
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
