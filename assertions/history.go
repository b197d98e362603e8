package assertions

import (
	"cmp"
	"math"
	"slices"
	"sort"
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
	// knownError is how much earlier it may have been known, given the error of a follower's clock.
	knownError time.Duration
	// version is the write's own, or else the least with which its value was read.
	version  results.Version
	selected bool
	// unstored is set if it was acknowledged, and yet nothing ever showed it and the source of truth lacks it. It is never known.
	unstored bool
}

// writtenKey is all that was recorded about one key. Its writes are in order of sending.
type writtenKey struct {
	name      string
	writes    []*write
	sightings []*results.Sighting
	// clockError is the most by which the times of a sighting can be off.
	clockError time.Duration
	// audits are those of all keys.
	audits audits
	// Only a strict run has the rest. originals are what the key's sources held before it.
	originals []results.Value
	odd       map[*results.Sighting]oddValue
}

// writtenKeys returns the keys in the order of their first writes.
func writtenKeys(rec *results.Recording) []writtenKey {
	routes := make([][]string, len(rec.Plan.Workloads))
	for i, w := range rec.Plan.Workloads {
		routes[i] = metric.SeenBy(rec.Plan, w)
	}
	uncertainty, all := rec.ClockUncertainty(), auditsOf(rec)
	index := map[string]int{}
	for i := range rec.Writes {
		if _, known := index[rec.Writes[i].Key]; !known {
			index[rec.Writes[i].Key] = len(index)
		}
	}
	keys := make([]writtenKey, len(index))
	writes := make([]write, len(rec.Writes))
	for i := range rec.Writes {
		w := &rec.Writes[i]
		writes[i] = write{Write: w, known: never, version: w.Version}
		if w.Workload >= 0 && w.Workload < len(routes) {
			writes[i].seenBy = routes[w.Workload]
		}
		at := index[w.Key]
		keys[at].name, keys[at].clockError, keys[at].audits = w.Key, uncertainty, all
		keys[at].writes = append(keys[at].writes, &writes[i])
		if w.Original != nil {
			keys[at].originals = append(keys[at].originals, *w.Original)
		}
	}
	for i := range rec.Sightings {
		if at, ok := index[rec.Sightings[i].Key]; ok {
			keys[at].sightings = append(keys[at].sightings, &rec.Sightings[i])
		}
	}
	if rec.Plan.Strict {
		readValues(rec, keys)
	}
	for _, key := range keys {
		key.dateWrites()
	}
	return keys
}

// dateWrites finds when each write became known: from then on, a read must not return anything older.
// That is its acknowledgement, or the end of the first read that returned it if that is earlier. A
// write acknowledged at 10.2s, whose value a reader had at 10.1s, is known from 10.1s. A refused one
// is never known. After any other failure it is known only once seen.
//
// A read shows that a write landed only if the value can have come from nowhere else.
// That is so for unique values, but "absent" can come again and again.
func (k writtenKey) dateWrites() {
	sole := map[results.Value]*write{}
	for _, w := range k.writes {
		if w.Outcome == results.Acknowledged && !w.unstored {
			w.known = w.Ended
		}
		if _, again := sole[w.Value]; again {
			sole[w.Value] = nil
		} else if w.Outcome != results.Refused {
			sole[w.Value] = w
		}
	}
	for _, s := range k.sightings {
		if w := sole[s.Value]; w != nil && !s.Overflow && s.FirstEnd+k.clockError < w.Sent {
			sole[s.Value] = nil
		}
	}
	for _, s := range k.sightings {
		w := sole[s.Value]
		if w == nil || s.Overflow || !slices.Contains(w.seenBy, s.Route) {
			continue
		}
		earliest := min(w.known-w.knownError, max(s.FirstEnd-k.clockError, w.Sent))
		w.known = min(w.known, s.FirstEnd+k.clockError)
		w.knownError = w.known - earliest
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
	// odd is by sighting, for all of the key's routes.
	odd map[*results.Sighting]oddValue
}

func (k writtenKey) historyOn(route string) history {
	h := history{key: k.name, route: route, odd: k.odd}
	firstSent := never
	for _, w := range k.writes {
		switch {
		case !slices.Contains(w.seenBy, route):
		case w.Outcome == results.Refused, w.unstored:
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
		if s.FirstEnd+k.clockError < firstSent && !s.Overflow {
			h.original = append(h.original, s)
		}
	}
	return h
}

// order answers, for any value of one key, which write first made it stale.
//
// One write is newer than another if it was sent after the other was known, or if it has the
// greater version. Writes that go one at a time are all ordered by the first rule. Those that
// overlap, as from 1s to 3s and from 2s to 4s, may land in either order, and need the second.
// A write that is never known is newer than nothing, and older only by version: it may land late.
//
// Unlike results.Write.NewerThan, this also uses what reads showed: see dateWrites.
type order struct {
	// bySent has the known writes, and byVersion those of them that have a version.
	bySent, byVersion suffixes
	// unordered is set if two writes overlap and no versions tell them apart.
	unordered bool
}

// suffixes is a sorted list of writes that knows, for each of its tails, the
// selected write which was known first.
type suffixes struct {
	writes []*write
	first  []*write
}

func newSuffixes(writes []*write) suffixes {
	first := make([]*write, len(writes)+1)
	for i, w := range slices.Backward(writes) {
		first[i] = first[i+1]
		if w.selected {
			first[i] = earlier(w, first[i])
		}
	}
	return suffixes{writes, first}
}

// firstOf returns the selected write that was known first, among those from where inTail first holds.
func (s suffixes) firstOf(inTail func(*write) bool) *write {
	return s.first[sort.Search(len(s.writes), func(i int) bool { return inTail(s.writes[i]) })]
}

func earlier(a, b *write) *write {
	if a == nil || b != nil && b.known < a.known {
		return b
	}
	return a
}

func compareSent(a, b *write) int {
	return cmp.Or(cmp.Compare(a.Sent, b.Sent), cmp.Compare(a.Number, b.Number))
}

func newOrder(writes []*write) order {
	var known, versioned []*write
	for _, w := range writes {
		if w.known != never {
			known = append(known, w)
			if w.version.Known {
				versioned = append(versioned, w)
			}
		}
	}
	slices.SortFunc(known, compareSent)
	slices.SortFunc(versioned, func(a, b *write) int { return cmp.Compare(a.version.Number, b.version.Number) })
	if !agreeWithTime(versioned) {
		versioned = nil
	}

	o := order{bySent: newSuffixes(known), byVersion: newSuffixes(versioned)}
	var latest, latestUnversioned *write
	for _, w := range known {
		rival := latestUnversioned
		hasVersion := w.version.Known && versioned != nil
		if !hasVersion {
			rival = latest
		}
		if rival != nil && w.Sent < rival.known && (w.selected || rival.selected) {
			o.unordered = true
		}
		if latest == nil || w.known > latest.known {
			latest = w
		}
		if !hasVersion && (latestUnversioned == nil || w.known > latestUnversioned.known) {
			latestUnversioned = w
		}
	}
	return o
}

// agreeWithTime reports whether rising versions can be the order of the writes.
// They cannot if one repeats, or starts again after a delete.
func agreeWithTime(byVersion []*write) bool {
	var lastSent *write
	for i, w := range byVersion {
		if i > 0 && (w.version == byVersion[i-1].version || follows(lastSent, w)) {
			return false
		}
		if i == 0 || compareSent(w, lastSent) > 0 {
			lastSent = w
		}
	}
	return true
}

// follows reports whether later was sent once w was known. On a clock that
// stands still during a write, the order of sending settles the tie.
func follows(later, w *write) bool { return later.Sent >= w.known && compareSent(later, w) > 0 }

// afterOriginal returns the first selected write to be known.
func (o order) afterOriginal() *write { return o.bySent.first[0] }

// afterWrite returns the first selected write to be known among those newer than w, or nil.
func (o order) afterWrite(w *write) *write {
	return earlier(o.bySent.firstOf(func(later *write) bool { return follows(later, w) }), o.afterVersion(w.version))
}

func (o order) afterVersion(v results.Version) *write {
	return o.byVersion.firstOf(func(w *write) bool { return v.Known && w.version.Number > v.Number })
}

// ordersAnyVersion reports whether any version can be compared with every known write.
func (o order) ordersAnyVersion() bool {
	return len(o.byVersion.writes) > 0 && len(o.byVersion.writes) == len(o.bySent.writes)
}
