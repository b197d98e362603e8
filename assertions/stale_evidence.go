package assertions

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// A round that long before a write has put copies in place. So has a workload's read, or preflight's, that long before.
	roundPrimesFor, trafficPrimesFor = 5 * time.Second, time.Second
	// busyKeyReads of a new value, the first of them in time, stand in for a round that was late.
	busyKeyReads = 32
)

// staleEvidence asks of each write, on each route, whether the run could have seen it break the bound.
// Only a strict run has the rounds that this takes.
type staleEvidence struct {
	// rounds are in order of key, route and time.
	rounds []*results.Round
	// tested has, for each write that was seen fresh on every copy, how long it was left alone.
	tested []time.Duration
	// cutShort has the writes whose copies something else may have cleared before that.
	cutShort []cutShort
	// late has those that the extra reads did not reach in time.
	late occurrences
	// longestHealed is the longest window that ended with nothing else to end it.
	longestHealed time.Duration
	// usedCache has the routes that share the writer's credentials, and whether a reader was served a copy soon after a write.
	usedCache map[string]bool
}

type keyRoute struct{ key, route string }

// cutShort is a write that was still stale, or not yet read, when something else could clear its copies.
type cutShort struct {
	keyRoute
	known time.Duration
	clearing
	// staleFor is how long after the write an older value was last read. It is not above 0 if none was.
	staleFor time.Duration
}

// clearing is the key's next write, or the chaos step of that name.
type clearing struct {
	at   time.Duration
	step string
}

func (c cutShort) String() string {
	what, remedy := "the key's next write", `write each key less often than the bound, with a lower "rate" or more keys`
	if c.step != "" {
		what, remedy = "chaos step "+metric.Quote(c.step), `move the step's "at" past the bound`
	}
	state := "had not been read since"
	if c.staleFor > 0 {
		state = "was still stale " + units.Duration(c.staleFor) + " after"
	}
	return fmt.Sprintf("%s %s its write at %s, and %s could have cleared a stuck entry at %s; %s",
		keyOnRoute(c.key, c.route), state, units.Moment(c.known), what, units.Moment(c.at), remedy)
}

func newStaleEvidence(rec *results.Recording) *staleEvidence {
	e := &staleEvidence{rounds: make([]*results.Round, len(rec.Rounds)), usedCache: map[string]bool{}}
	order := make([]int, len(rec.Rounds))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		return cmp.Or(compareRound(&rec.Rounds[i], rec.Rounds[j].Key, rec.Rounds[j].Route), i-j)
	})
	for at, i := range order {
		e.rounds[at] = &rec.Rounds[i]
	}
	return e
}

func compareRound(r *results.Round, key, route string) int {
	if r.Key != key {
		return strings.Compare(r.Key, key)
	}
	return strings.Compare(r.Route, route)
}

// roundsOf returns the key's rounds on the route.
func (e *staleEvidence) roundsOf(h history) []*results.Round {
	rounds := e.rounds[sort.Search(len(e.rounds), func(i int) bool { return compareRound(e.rounds[i], h.key, h.route) >= 0 }):]
	return rounds[:sort.Search(len(rounds), func(i int) bool { return compareRound(rounds[i], h.key, h.route) > 0 })]
}

// roundsAfter returns the key's rounds on the route that began after a moment.
func (e *staleEvidence) roundsAfter(h history, moment time.Duration) []*results.Round {
	rounds := e.roundsOf(h)
	return rounds[sort.Search(len(rounds), func(i int) bool { return rounds[i].Sent > moment }):]
}

// endsStale reports whether the last round returned a value that was last read at lastSent.
// Fresh replies from other servers or variants then say nothing of that copy.
func (e *staleEvidence) endsStale(h history, lastSent time.Duration) bool {
	rounds := e.roundsOf(h)
	if len(rounds) == 0 {
		return false
	}
	last := rounds[len(rounds)-1]
	return last.Purpose == results.BeforeRestore && last.Sent <= lastSent
}

// checkDatable finds a key that was "not found" before it was deleted, as when a lost entry is taken for a missing row.
// All those reads count as the delete's, so a stale one among them would not show.
func (s *staleEvaluation) checkDatable(key writtenKey) {
	deleted, found := find(key.writes, func(w *write) bool { return w.Value.Absent && w.Outcome != results.Refused })
	if !found {
		return
	}
	early, found := find(key.sightings, func(seen *results.Sighting) bool {
		return seen.Value.Absent && seen.FirstEnd+key.clockError < deleted.Sent
	})
	if found {
		s.ambiguous.add(func() string {
			return fmt.Sprintf("%s was absent at %s, before it was deleted, so its reads cannot be dated", keyOnRoute(key.name, early.Route), units.Moment(early.FirstEnd))
		})
	}
}

// weighWrites sorts the selected writes of one history. values are in order of going stale.
func (s *staleEvaluation) weighWrites(h history, values []orderedValue) {
	// lastOld[i] is the last read of any of the first i values.
	lastOld := []time.Duration{-never}
	for i, v := range values {
		lastOld = append(lastOld, max(lastOld[i], s.earliestLastRead(v.Sighting)))
	}
	busyFrom := map[results.Value]time.Duration{}
	for _, sighting := range h.sightings {
		if sighting.Count >= busyKeyReads {
			busyFrom[sighting.Value] = sighting.FirstEnd
		}
	}
	for i, w := range h.writes {
		if !w.selected || w.known == never {
			continue
		}
		lastStale := lastOld[sort.Search(len(values), func(i int) bool { return values[i].staleFrom() > w.known })]
		s.weighSharedClient(h, w, lastStale > w.known)
		next, inBurst := clearing{at: never}, false
		if i+1 < len(h.writes) {
			next.at = h.writes[i+1].Sent
			inBurst = min(next.at-max(w.known, w.Ended), h.writes[i+1].Due-w.Due) < results.BurstGap
		}
		// A value that outlived a fault was not cleared by it.
		fault, found := find(s.evictions, func(e eviction) bool { return w.known <= e.From && e.From < next.at && lastStale <= e.To })
		if found {
			next = clearing{fault.From, fault.name}
		}
		deadline := max(w.known, w.Ended) + s.bound + results.Grace(s.bound)
		firstRead, isBusy := busyFrom[w.Value]
		rounds := s.evidence.roundsAfter(h, max(lastStale, w.Sent-1))
		inTime := len(rounds) > 0 && rounds[0].Sent <= deadline || isBusy && firstRead <= deadline
		// A round that failed in time shows that no reader got the old value then either. A later one must have been answered.
		fresh, answered := find(rounds, func(r *results.Round) bool { return !r.Failed })

		switch seen := inTime && answered && fresh.LastSent <= next.at; {
		case seen && s.wasPrimed(h, w, lastStale):
			s.evidence.tested = append(s.evidence.tested, next.at-max(w.known, 0))
			s.evidence.longestHealed = max(s.evidence.longestHealed, max(lastStale, w.known)-w.known)
		case inBurst:
			s.tooClose.add(func() string {
				return fmt.Sprintf("writes to %s came less than %s apart, and were tested as one", metric.Quote(h.key), units.Duration(results.BurstGap))
			})
		case seen:
			s.evidence.late.add(func() string {
				return fmt.Sprintf("%s was not read shortly before its write at %s, so no cache may have had a copy", keyOnRoute(h.key, h.route), units.Moment(w.Sent))
			})
		case next.at <= deadline:
			s.evidence.cutShort = append(s.evidence.cutShort, cutShort{keyRoute{h.key, h.route}, w.known, next, max(lastStale, w.known) - w.known})
		default:
			s.evidence.late.add(func() string {
				return fmt.Sprintf(`%s was not read in time when its bound ran out at %s; spread the writes with "for", or write fewer keys`,
					keyOnRoute(h.key, h.route), units.Moment(w.known+s.bound))
			})
		}
	}
}

// wasPrimed reports whether a reader asked for the key shortly before the write. lastOld is the last read of an older value.
func (s *staleEvaluation) wasPrimed(h history, w *write, lastOld time.Duration) bool {
	rounds := s.evidence.roundsAfter(h, w.Due-roundPrimesFor)
	return len(rounds) > 0 && rounds[0].Sent <= w.Sent || w.Due < trafficPrimesFor || lastOld >= w.Due-trafficPrimesFor
}

// cameTooSoon reports whether a write was cut short only because the service takes a while, as other writes show.
//
// With random arrivals, or writes spread around a flush, some get only 80ms, and a sound service that invalidates
// after 100ms is still stale then. That is no news if over a third of the writes had clearly longer and were all
// fresh, or if as long a window healed by itself. But with a write every 500ms, of which some are fresh by then and
// others not, only the last has had longer: the stale ones may have been stuck.
func (e *staleEvidence) cameTooSoon(c cutShort, bound time.Duration) bool {
	had := c.at - c.known
	if c.staleFor > 0 && c.staleFor*3/4 <= e.longestHealed {
		return true
	}
	shorter, _ := slices.BinarySearch(e.tested, had*5/4)
	longer := len(e.tested) - shorter
	return had < bound/2 && longer >= 3 && 3*longer > len(e.tested)+len(e.cutShort)
}

// settleEvidence says why the writes are not evidence enough for a pass, if they are not. stuck is set if one may be.
func (s *staleEvaluation) settleEvidence() (lack string, stuck bool) {
	e := s.evidence
	slices.Sort(e.tested)
	total := len(e.tested) + len(e.cutShort) + e.late.count
	var stillStale occurrences
	for _, c := range e.cutShort {
		switch {
		case e.cameTooSoon(c, s.bound):
			s.masked.add(func() string {
				return fmt.Sprintf("the write of %s at %s was left alone for only %s, and the verdict rests on the others",
					metric.Quote(c.key), units.Moment(c.known), units.Duration(c.at-c.known))
			})
		case c.staleFor > 0:
			stillStale.add(c.String)
		default:
			e.late.add(c.String)
		}
	}
	var restore results.StaleRestore
	if s.rec.End != nil {
		restore, _ = find(s.rec.End.StaleRestores, func(r results.StaleRestore) bool {
			return r.Age > s.bound && (s.Read == "" || s.Read == r.Route) && (!r.Canary || s.Workload == "")
		})
	}
	missed := cmp.Or(s.missedFault(), s.ledPastCache())
	switch {
	case stillStale.count > 0:
		return stillStale.String(), true
	case missed != "":
		return missed, false
	case restore.Canary:
		return fmt.Sprintf(`%s was still stale %s after the one write before the load, whose late purge may have cleared the load's copies; write a single "key"`,
			keyOnRoute(restore.Key, restore.Route), units.Duration(restore.Age)), true
	case restore.Key != "":
		return fmt.Sprintf(`%s was still stale %s after its restore, or a write just before that, so another write may have cleared the copies during the load; write a single "key"`,
			keyOnRoute(restore.Key, restore.Route), units.Duration(restore.Age)), true
	case 100*e.late.count > total:
		return e.late.String(), false
	case len(e.tested) == 0:
		return `each write in the scope was followed at once by another of its key; lower the workload's "rate"`, false
	case e.late.count > 0:
		s.note("under 1%% of the writes were left out: %s", &e.late)
	}
	return "", false
}

// missedFault describes a fault that was to be met by writes, if none of them came before it ended. A write that is due
// at 4s, within a lag from 1s to 7s, tests no lag if its form took so long to fetch that it was stored at 12s.
func (s *staleEvaluation) missedFault() string {
	var byDue []*results.Write
	for i := range s.rec.Writes {
		w := &s.rec.Writes[i]
		if len(s.rec.Plan.Steps) > 0 && s.selected.Has(w.Workload) && s.scope.contains(w.Due) {
			byDue = append(byDue, w)
		}
	}
	slices.SortStableFunc(byDue, func(a, b *results.Write) int { return cmp.Compare(a.Due, b.Due) })
	for _, planned := range s.rec.Plan.Steps {
		step, _ := recordedStep(s.rec, planned.Name)
		ended := max(planned.Span.To, step.UndoneAt)
		during := byDue[sort.Search(len(byDue), func(i int) bool { return byDue[i].Due >= planned.Span.From }):]
		during = during[:sort.Search(len(during), func(i int) bool { return during[i].Due > planned.Span.To-maxEventLag })]
		// Another fault may itself hold up the reply. A replica's lag does not, so that write was still in a queue.
		met := slices.ContainsFunc(during, func(w *results.Write) bool { return w.Sent <= ended && (planned.Lag == 0 || w.Ended <= ended) })
		if len(during) > 0 && !met {
			missed := during[len(during)-1]
			return fmt.Sprintf(`the write of %s was due at %s, during chaos step %s, but took until %s, when that was over; lengthen the step's "for", or lower the load`,
				metric.Quote(missed.Key), units.Moment(missed.Due), metric.Quote(planned.Name), units.Moment(missed.Ended))
		}
	}
	return ""
}

// markClearedByOthers finds the windows over the bound that ended just as another key was written.
// Some services empty the whole cache on any write, so the entry might otherwise have stayed.
func (s *staleEvaluation) markClearedByOthers() {
	for i := range s.windows {
		w := &s.windows[i]
		if w.AtLeast || w.Age <= s.bound {
			continue
		}
		other, found := find(s.rec.Writes, func(other results.Write) bool {
			return other.Outcome != results.Refused && other.Sent <= s.replaced[keyRoute{w.Key, w.Route}] && other.Ended >= w.LastStale-s.clockError
		})
		if found {
			w.AtLeast, w.ClearedBy = true, other.Key
		}
	}
}
