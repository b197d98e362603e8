package results

import (
	"encoding/binary"
	"errors"
	"time"
)

// MaxTraced is how many reads a run traces, from its start. They take about 14 bytes each in the file.
const MaxTraced = 200_000

// Trace holds single reads, packed for storage, in the order in which they ended. Histograms cannot tell which
// requests were in flight together, and that is what shows the size of a pool before it is overloaded.
type Trace []byte

// TracedRead is one read of a Trace. Its times are in whole microseconds.
type TracedRead struct {
	Sent, Took time.Duration
	// Key is a hash, which tells keys apart without naming them.
	Key uint32
	// Hit and Miss are both false for an error, a degraded reply, and one that did not say.
	Hit, Miss bool
	// Disturbed is set if the generator stood still meanwhile, so that Took is not all the target's.
	Disturbed bool
}

const (
	tracedHit = 1 << iota
	tracedMiss
	tracedDisturbed
	tracedFlagBits = iota
)

// Each visits the reads.
func (t Trace) Each(visit func(TracedRead)) { _ = t.each(visit) } // checked when it was read

func (t Trace) each(visit func(TracedRead)) error {
	sent := int64(0)
	for len(t) > 0 {
		step, used := binary.Varint(t)
		took, usedToo := binary.Uvarint(t[max(used, 0):])
		if used <= 0 || usedToo <= 0 || len(t) < used+usedToo+4 {
			return errors.New("a trace is cut short")
		}
		sent += step
		most := maxRunTime.Microseconds()
		if sent < -most || sent > most || took>>tracedFlagBits > uint64(most) {
			return errImplausible
		}
		visit(TracedRead{
			Sent: time.Duration(sent) * time.Microsecond, Took: time.Duration(took>>tracedFlagBits) * time.Microsecond,
			Key: binary.LittleEndian.Uint32(t[used+usedToo:]),
			Hit: took&tracedHit != 0, Miss: took&tracedMiss != 0, Disturbed: took&tracedDisturbed != 0,
		})
		t = t[used+usedToo+4:]
	}
	return nil
}

// traceBuffer packs the reads that end between two flushes.
type traceBuffer struct {
	// left counts down the reads that the run may still trace. The two tallies share it, under the recorder's lock.
	left     *int
	packed   Trace
	lastSent int64
}

// startTrace leaves out a run on many workers, where no one process sees all that is in flight.
func (r *Recorder) startTrace() {
	if r.plan.Traced && r.plan.Workers <= 1 {
		left := MaxTraced
		r.tally.trace.left, r.spare.trace.left = &left, &left
	}
}

func (b *traceBuffer) add(o *Outcome) {
	if b.left == nil || *b.left == 0 || o.Fate == Dropped || o.Fate == Lost {
		return
	}
	*b.left--
	took := max(o.Ended-o.Sent, 0)
	said := o.Fate == Answered && o.HitField && !o.Degraded && !o.NoValue
	flags := tracedHit*oneIf(said && o.Hit) + tracedMiss*oneIf(said && !o.Hit) + tracedDisturbed*oneIf(o.Stalled > took/4)
	// FNV-1a.
	hash := uint32(2166136261)
	for _, c := range o.Key {
		hash = (hash ^ uint32(c)) * 16777619
	}
	b.packed = binary.AppendVarint(b.packed, o.Sent.Microseconds()-b.lastSent)
	b.packed = binary.AppendUvarint(b.packed, uint64(took.Microseconds()<<tracedFlagBits|flags))
	b.packed = binary.LittleEndian.AppendUint32(b.packed, hash)
	b.lastSent = o.Sent.Microseconds()
}

// drain lends its buffer to the record, which is written out before this tally is used again.
func (b *traceBuffer) drain(records []record) []record {
	if len(b.packed) > 0 {
		records = append(records, record{Trace: b.packed})
	}
	b.packed, b.lastSent = b.packed[:0], 0
	return records
}

// EntryKind describes the cache's entries whose names have one shape, from a sample that was taken after the load.
type EntryKind struct {
	// Shape is the name with its ids left out, as in "product:*".
	Shape string `json:"shape"`
	// Keyed is set if the names hold the id of one of the profile's keys.
	Keyed bool `json:"keyed,omitempty"`
	// Sampled counts the entries, and Lasting those of them that never expire.
	Sampled int64 `json:"sampled"`
	Lasting int64 `json:"lasting,omitempty"`
	// Longest and Median are of the times that the others had left.
	Longest time.Duration `json:"longest,omitempty"`
	Median  time.Duration `json:"median,omitempty"`
	// Size is the mean, in bytes, or 0 if the cache did not say.
	Size int64 `json:"size,omitempty"`
}

func (k *EntryKind) plausible() bool {
	return validCounts(k.Sampled, k.Lasting, k.Size) && validTimes(k.Longest, k.Median)
}

// EntryKind records one kind of the cache's entries.
func (r *Recorder) EntryKind(kind EntryKind) {
	kind.Shape, kind.Longest, kind.Median = r.redact(kind.Shape), min(kind.Longest, maxTime), min(kind.Median, maxTime)
	r.add(record{EntryKind: &kind})
}
