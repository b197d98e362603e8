package results

import (
	"bufio"
	"bytes"
	"hash/maphash"
	"io"
	"slices"
)

// historyBuilder merges the records of written keys into a Recording. A run may have half a million, so it
// sizes their lists beforehand, shares the texts that they repeat, and finds a sighting by its hash.
type historyBuilder struct {
	seed maphash.Seed
	// writes and sightings hold indexes into the recording's lists.
	writes    map[int]int
	sightings map[uint64]int
	texts     map[string]string
	expected  historySize
}

type historySize struct{ writes, sightings, rounds, audits int }

// newHistoryBuilder looks through the file first if it can go back afterwards. A list that grew as it was read
// would for a moment take over twice its size.
func newHistoryBuilder(r io.Reader) (*historyBuilder, error) {
	h := &historyBuilder{seed: maphash.MakeSeed(), writes: map[int]int{}, sightings: map[uint64]int{}, texts: map[string]string{}}
	file, seeks := r.(io.Seeker)
	if !seeks {
		return h, nil
	}
	start, err := file.Seek(0, io.SeekCurrent)
	if err == nil { // a pipe cannot
		h.expected = measureHistory(r, h.seed)
		_, err = file.Seek(start, io.SeekStart)
		return h, err
	}
	return h, nil
}

// measureHistory goes by how the recorder begins its lines. The result is only a hint, so it passes over any error.
func measureHistory(r io.Reader, seed maphash.Seed) (size historySize) {
	// maxHint keeps a damaged file from reserving much memory before its first bad line is met.
	const maxHint = 1 << 20
	// Writes and sightings come in parts, which are alike up to a certain field.
	seen := map[uint64]struct{}{}
	countOnce := func(count *int, line []byte, field string) {
		id, _, found := bytes.Cut(line, []byte(field))
		if before := len(seen); found {
			seen[maphash.Bytes(seed, id)] = struct{}{}
			*count += len(seen) - before
		}
	}
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), maxLine)
	for lines.Scan() && max(size.writes, size.sightings, size.rounds, size.audits) < maxHint {
		switch line := lines.Bytes(); {
		case bytes.HasPrefix(line, []byte(`{"write":`)):
			countOnce(&size.writes, line, `,"key":`)
		case bytes.HasPrefix(line, []byte(`{"sighting":`)):
			countOnce(&size.sightings, line, `,"first_end":`)
		case bytes.HasPrefix(line, []byte(`{"round":`)):
			size.rounds++
		case bytes.HasPrefix(line, []byte(`{"audit":`)):
			size.audits++
		}
	}
	return size
}

// shared returns one copy of a text that many records have, such as a route's name.
func shared[T ~string](h *historyBuilder, text T) T {
	const maxTexts = 1024
	known, has := h.texts[string(text)]
	if has {
		return T(known)
	}
	if len(h.texts) < maxTexts {
		h.texts[string(text)] = string(text)
	}
	return text
}

func reserve[T any](list *[]T, count int) {
	if *list == nil {
		*list = slices.Grow(*list, count)
	}
}

// add takes a record that is a write, a sighting, a round or an audit.
func (h *historyBuilder) add(r *Recording, next record) {
	switch {
	case next.Write != nil:
		next.Write.Outcome = shared(h, next.Write.Outcome)
		reserve(&r.Writes, h.expected.writes)
		upsert(&r.Writes, h.writes, next.Write.Number, *next.Write, replace)
	case next.Sighting != nil:
		next.Sighting.Route = shared(h, next.Sighting.Route)
		reserve(&r.Sightings, h.expected.sightings)
		upsert(&r.Sightings, h.sightings, h.placeOf(r, next.Sighting.id()), *next.Sighting, (*Sighting).merge)
	case next.Round != nil:
		next.Round.Route, next.Round.Purpose = shared(h, next.Round.Route), shared(h, next.Round.Purpose)
		reserve(&r.Rounds, h.expected.rounds)
		r.Rounds = append(r.Rounds, *next.Round)
	case next.Audit != nil:
		next.Audit.Route = shared(h, next.Audit.Route)
		reserve(&r.Audits, h.expected.audits)
		r.Audits = append(r.Audits, *next.Audit)
	}
}

// placeOf returns the sighting's hash, or the next number that no other sighting has taken.
func (h *historyBuilder) placeOf(r *Recording, id sightingID) uint64 {
	for place := maphash.Comparable(h.seed, id); ; place++ {
		at, taken := h.sightings[place]
		if !taken || r.Sightings[at].id() == id {
			return place
		}
	}
}
