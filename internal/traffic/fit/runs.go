package fit

import (
	"math"
	"time"

	"github.com/cespare/xxhash/v2"
)

const (
	linkSlots = 1 << 16
	maxRuns   = 200
	minRun    = 50
	// A run may skip ids, up to this step.
	maxStep = 4
	// Each link costs a little evidence, so that a chain which formed by chance fades out.
	stepToll, skipToll = 2.5, 5
	runEvidence        = 40
)

// ascendingRun is a stretch of numbered keys that were read in ascending order.
type ascendingRun struct {
	stem                uint64
	first, last, length int64
	from, to            time.Duration
}

// link is a read, with the best chain of reads that leads up to it.
type link struct {
	chain     ascendingRun
	index     int64
	evidence  float64
	confirmed *ascendingRun
}

// runFinder finds runs among other traffic. Popular keys follow each other by chance all
// the time, so a link counts by how much sooner it came than the key's popularity explains.
type runFinder struct {
	links []link
	index int64
	runs  []*ascendingRun
}

func newRunFinder() *runFinder { return &runFinder{links: make([]link, linkSlots)} }

// numberIn finds the last number in an id.
func numberIn[T string | []byte](id T) (start, end int, n int64, ok bool) {
	digit := func(i int) bool { return id[i] >= '0' && id[i] <= '9' }
	for end = len(id); end > 0 && !digit(end-1); {
		end--
	}
	for start = end; start > 0 && end-start < 18 && digit(start-1); {
		start--
	}
	for i := start; i < end; i++ {
		n = n*10 + int64(id[i]-'0')
	}
	return start, end, n, start < end
}

// stemOf hashes what surrounds an id's number.
func stemOf(id []byte) (stem uint64, n int64, ok bool) {
	start, end, n, ok := numberIn(id)
	return xxhash.Sum64(id[:start])*31 + xxhash.Sum64(id[end:]), n, ok
}

func (f *runFinder) at(stem uint64, n int64) (slot *link, filled bool) {
	slot = &f.links[(stem+uint64(n))%linkSlots]
	return slot, slot.chain.length > 0 && slot.chain.stem == stem && slot.chain.last == n
}

// add takes the key's share of all reads.
func (f *runFinder) add(r read, share float64) {
	f.index++
	stem, n, ok := stemOf(r.id)
	if !ok {
		return
	}
	best := link{chain: ascendingRun{stem: stem, first: n, from: r.at}}
	surprising := false
	for step, toll := int64(1), stepToll; step <= maxStep; step, toll = step+1, skipToll {
		before, filled := f.at(stem, n-step)
		if !filled {
			continue
		}
		chance := float64(f.index-before.index) * share
		if chance >= 1 {
			continue
		}
		gain := -math.Log(chance) - toll
		// The cap keeps a finished scan from vouching for whatever follows it.
		if evidence := min(before.evidence+gain, 1.5*runEvidence); evidence > best.evidence {
			best, surprising = *before, gain > 0
			best.evidence = evidence
		}
	}
	best.index, best.chain.last, best.chain.to = f.index, n, r.at
	best.chain.length++
	switch {
	case best.confirmed != nil:
		if surprising && n > best.confirmed.last {
			*best.confirmed = best.chain
		}
	case best.evidence >= runEvidence && best.chain.length >= minRun:
		best.confirmed = f.confirm(best.chain)
	}
	// A stray read of the same key must not break a chain that has just passed it.
	if slot, filled := f.at(stem, n); !filled || best.evidence >= slot.evidence || float64(f.index-slot.index)*share > 0.5 {
		*slot = best
	}
}

// confirm returns nil once there are too many runs.
func (f *runFinder) confirm(chain ascendingRun) *ascendingRun {
	for _, known := range f.runs {
		if known.stem == chain.stem && known.first == chain.first && known.from == chain.from {
			return known
		}
	}
	if len(f.runs) == maxRuns {
		return nil
	}
	f.runs = append(f.runs, &chain)
	return &chain
}
