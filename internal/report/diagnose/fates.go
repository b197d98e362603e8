package diagnose

import (
	"slices"
	"sort"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/forms"
	"github.com/cachedrill/cachedrill/results"
)

type keyOnRoute struct{ key, route string }

// keyHistory is what one route showed of one written key.
type keyHistory struct {
	sightings []results.Sighting
	rounds    []results.Round
}

func (t *timeline) history(key, route string) keyHistory {
	if t.histories == nil {
		t.histories = map[keyOnRoute]keyHistory{}
		writes := map[string][]results.Write{}
		for _, w := range t.Writes {
			writes[w.Key] = append(writes[w.Key], w)
		}
		for _, s := range t.Sightings {
			s.Value = t.asWritten(s.Value, writes[s.Key], s.FirstEnd)
			h := t.histories[keyOnRoute{s.Key, s.Route}]
			h.sightings = append(h.sightings, s)
			t.histories[keyOnRoute{s.Key, s.Route}] = h
		}
		for _, r := range t.Rounds {
			h := t.histories[keyOnRoute{r.Key, r.Route}]
			r.Answers = slices.Clone(r.Answers)
			for i := range r.Answers {
				r.Answers[i].Value = t.asWritten(r.Answers[i].Value, writes[r.Key], r.LastSent)
			}
			h.rounds = append(h.rounds, r)
			t.histories[keyOnRoute{r.Key, r.Route}] = h
		}
	}
	return t.histories[keyOnRoute{key, route}]
}

// asWritten returns the written value that a route showed in another form at some time, such as 5237 for "$52.37", or else the value itself.
func (t *timeline) asWritten(shown results.Value, writes []results.Write, at time.Duration) results.Value {
	const maxCandidates = 32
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

// fate is what became of one write on one route. One window rarely tells rival causes apart, but the other writes do.
type fate struct {
	results.Write
	// arrived is set if its own value was read within the bound, and late if an older one was read after that.
	arrived, late bool
	// kept is set if that older one came from a copy that had not been fetched since the write.
	kept bool
	// compared is set if a round read the copies when the bound ran out, and split says how they differed.
	compared bool
	split    split
}

type routeAndBound struct {
	route string
	bound time.Duration
}

// maxFates is plenty to tell "all" from "some".
const maxFates = 2000

// fates are those of the acknowledged writes that the route shows.
func (t *timeline) fates(route string, bound time.Duration) []fate {
	if known, has := t.knownFates[routeAndBound{route, bound}]; has {
		return known
	}
	type keyValue struct {
		key   string
		value results.Value
	}
	// A value that nobody wrote is the original, which is older than any write.
	sent := map[keyValue]time.Duration{}
	for _, w := range t.Writes {
		sent[keyValue{w.Key, w.Value}] = w.Sent
	}
	var all []fate
	wasLate := map[string]bool{}
	for i := 0; i < len(t.Writes); i += len(t.Writes)/maxFates + 1 {
		w := t.Writes[i]
		h := t.history(w.Key, route)
		if w.Outcome != results.Acknowledged || len(h.sightings) == 0 {
			continue
		}
		isFresh := func(v results.Value) bool {
			at, written := sent[keyValue{w.Key, v}]
			return written && at >= w.Sent
		}
		f, expired := fate{Write: w}, w.Ended+bound
		for _, s := range h.sightings {
			f.arrived = f.arrived || s.Value == w.Value && s.FirstEnd <= expired+2*sameMoment
			if !isFresh(s.Value) && s.LastSent > expired {
				quick := s.Timings.Around.Slowest < slowFactor*typical(s.Timings.Later)
				f.late, f.kept = true, f.kept || quick || s.Hits > 0 && s.LastMissEnd <= w.Sent
			}
		}
		// The late invalidation of an earlier write brings a later one's value too.
		f.arrived = f.arrived && !wasLate[w.Key]
		wasLate[w.Key] = wasLate[w.Key] || f.late
		if at := slices.IndexFunc(h.rounds, func(r results.Round) bool { return r.Sent >= expired && len(r.Answers) > 0 }); at >= 0 {
			f.compared, f.split = true, compare(h.rounds[at], isFresh).split
		}
		all = append(all, f)
	}
	t.knownFates[routeAndBound{route, bound}] = all
	return all
}

// inTime reports whether the write replaced every copy within the bound.
func (f fate) inTime() bool { return f.arrived && !f.late }

func countFates(fates []fate, chosen func(fate) bool) (n int64) {
	for _, f := range fates {
		if chosen(f) {
			n++
		}
	}
	return n
}
