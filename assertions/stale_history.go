package assertions

import (
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// never is the time of something that did not happen.
const never = time.Duration(math.MaxInt64)

// write is a recorded write and what the reads add to it.
type write struct {
	*results.Write
	seenBy []string
	// known is from when a read must return this write or a newer one.
	known time.Duration
	// sooner is by how much it may have been known before that, for the error of a follower's clock.
	sooner time.Duration
	// version is the write's own, or else the least with which its value was read.
	version  results.Version
	selected bool
}

// writtenKey is all that was recorded about one key. Its writes are in order of sending.
type writtenKey struct {
	name      string
	writes    []*write
	sightings []*results.Sighting
	// unsure is the most by which the times of a sighting can be off.
	unsure time.Duration
}

// writtenKeys returns the keys in the order of their first writes.
func writtenKeys(rec *results.Recording) []writtenKey {
	routes := make([][]string, len(rec.Plan.Workloads))
	for i, w := range rec.Plan.Workloads {
		routes[i] = metric.SeenBy(rec.Plan, w)
	}
	var keys []writtenKey
	unsure := rec.ClockUncertainty()
	index := map[string]int{}
	writes := make([]write, len(rec.Writes))
	for i := range rec.Writes {
		w := &rec.Writes[i]
		writes[i] = write{Write: w, known: never, version: w.Version}
		if w.Workload >= 0 && w.Workload < len(routes) {
			writes[i].seenBy = routes[w.Workload]
		}
		at, ok := index[w.Key]
		if !ok {
			at, index[w.Key] = len(keys), len(keys)
			keys = append(keys, writtenKey{name: w.Key, unsure: unsure})
		}
		keys[at].writes = append(keys[at].writes, &writes[i])
	}
	for i := range rec.Sightings {
		if at, ok := index[rec.Sightings[i].Key]; ok {
			keys[at].sightings = append(keys[at].sightings, &rec.Sightings[i])
		}
	}
	for _, key := range keys {
		key.dateWrites()
	}
	return keys
}

// A write is known from its acknowledgement, or from the end of the first read
// that returned it if that is earlier. A refused one is never known. After any
// other failure it is known only once seen.
//
// A read vouches for a write only if the value can have come from nowhere else.
// That is so for unique values, but "absent" can come again and again.
func (k writtenKey) dateWrites() {
	sole := map[results.Value]*write{}
	for _, w := range k.writes {
		if w.Outcome == results.Acknowledged {
			w.known = w.Ended
		}
		if _, again := sole[w.Value]; again {
			sole[w.Value] = nil
		} else if w.Outcome != results.Refused {
			sole[w.Value] = w
		}
	}
	for _, s := range k.sightings {
		if w := sole[s.Value]; w != nil && !s.Overflow && s.FirstEnd+k.unsure < w.Sent {
			sole[s.Value] = nil
		}
	}
	for _, s := range k.sightings {
		w := sole[s.Value]
		if w == nil || s.Overflow || !slices.Contains(w.seenBy, s.Route) {
			continue
		}
		earliest := min(w.known-w.sooner, max(s.FirstEnd-k.unsure, w.Sent))
		w.known = min(w.known, s.FirstEnd+k.unsure)
		w.sooner = w.known - earliest
		if s.Version.Known && !w.Version.Known && (!w.version.Known || s.Version.Number < w.version.Number) {
			w.version = s.Version
		}
	}
}

// history is one key as one read route shows it.
type history struct {
	key, route string
	// writes may have landed, and refused ones should not have.
	writes, refused []*write
	sightings       []*results.Sighting
	// original has the values that any route returned before the first write.
	original []*results.Sighting
}

func (k writtenKey) historyOn(route string) history {
	h := history{key: k.name, route: route}
	firstSent := never
	for _, w := range k.writes {
		switch {
		case !slices.Contains(w.seenBy, route):
		case w.Outcome == results.Refused:
			h.refused = append(h.refused, w)
		default:
			h.writes = append(h.writes, w)
			firstSent = min(firstSent, w.Sent)
		}
	}
	if len(h.writes) == 0 && len(h.refused) > 0 {
		firstSent = h.refused[0].Sent
	}
	for _, s := range k.sightings {
		if s.Route == route {
			h.sightings = append(h.sightings, s)
		}
		if s.FirstEnd+k.unsure < firstSent && !s.Overflow {
			h.original = append(h.original, s)
		}
	}
	return h
}
