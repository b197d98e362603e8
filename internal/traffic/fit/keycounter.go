package fit

import (
	"math"

	"github.com/cespare/xxhash/v2"
)

// maxKeyLength bounds the memory that one key takes. Longer ones are still told apart, by their hash.
const maxKeyLength = 512

// key is a key that keyCounter follows.
type key struct {
	id string
	// weight is how many keys it stands for.
	weight        int64
	found, absent int64
	// ordinary is found, less the reads of surges and scans.
	ordinary float64
	// interval is that of its latest read; series, for a busy key only, counts its reads in each.
	interval int
	series   []float64
	// place is where it is in the LRU stack, and rank where it is by popularity, both from 1.
	place, rank int
}

// keyCounter is the second pass. It follows every busy key, and a sample of the others chosen by
// hash. Sampling the busy ones too would let the luck of one key decide every figure.
type keyCounter struct {
	survey   *survey
	timeline timeline
	sampling int64
	byHash   map[uint64]*key
	keys     []*key
	// all, found and absent count the reads in each interval.
	all, found, absent []float64
	stack              *lruStack
	runs               *runFinder
}

func newKeyCounter(s *survey, tracked int) *keyCounter {
	s.closeChunk(maxBusy)
	t := newTimeline(s.last)
	return &keyCounter{
		survey: s, timeline: t, sampling: max(1, int64(math.Ceil(s.distinct()/float64(tracked)))),
		byHash: map[uint64]*key{}, all: t.series(), found: t.series(), absent: t.series(),
		stack: newLRUStack(), runs: newRunFinder(),
	}
}

func (c *keyCounter) add(r read) {
	interval := c.timeline.index(r.at)
	c.all[interval]++
	if len(r.id) == 0 {
		return
	}
	hash := xxhash.Sum64(r.id)
	k := c.follow(hash, r.id)
	if r.absent {
		c.absent[interval]++
		if k != nil {
			k.absent++
		}
		return
	}
	c.found[interval]++
	c.runs.add(r, c.survey.share(hash))
	if k == nil {
		return
	}
	k.found++
	k.ordinary++
	k.interval = interval
	if k.series != nil {
		k.series[interval]++
	}
	c.stack.touch(k)
}

// follow returns nil for a key that is outside the sample.
func (c *keyCounter) follow(hash uint64, id []byte) *key {
	if k := c.byHash[hash]; k != nil {
		return k
	}
	_, busy := c.survey.busy[hash]
	if !busy && int64(hash>>32)%c.sampling != 0 {
		return nil
	}
	k := &key{id: string(id[:min(len(id), maxKeyLength)]), weight: c.sampling}
	if busy {
		k.weight, k.series = 1, c.timeline.series()
	}
	c.byHash[hash], c.keys = k, append(c.keys, k)
	return k
}
