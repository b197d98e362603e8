package assertions

import (
	"cmp"
	"slices"
	"sort"

	"github.com/cachedrill/cachedrill/results"
)

// order answers, for any value of one key, which write first made it stale.
//
// One write is newer than another if it was sent after the other was known, or
// if it has the greater version. Writes that go one at a time are all ordered by
// the first rule; those that overlap need the second. A write that is never
// known is newer than nothing, and older only by version: it may land late.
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

// firstOf looks in the tail that starts where inTail first holds.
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

// placesVersions reports whether any version can be compared with every known write.
func (o order) placesVersions() bool {
	return len(o.byVersion.writes) > 0 && len(o.byVersion.writes) == len(o.bySent.writes)
}
