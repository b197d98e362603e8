package diagnose

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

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
	// sent has the writes of the keys that are looked at. A value that nobody wrote is the original, which is older than any write.
	sent, listed := map[keyValue]time.Duration{}, map[string]bool{}
	var all []fate
	var h keyHistory
	var last string
	wasLate := map[string]bool{}
	for i := 0; i < len(t.Writes); i += len(t.Writes)/maxFates + 1 {
		w := t.Writes[i]
		if w.Key != last {
			h, last = t.history(w.Key, route), w.Key
		}
		if !listed[w.Key] {
			listed[w.Key] = true
			for _, own := range h.writes {
				sent[keyValue{own.Key, own.Value}] = own.Sent
			}
		}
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
