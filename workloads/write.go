package workloads

import (
	"slices"
	"sort"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

// Every written key is read before the run, watched during it and restored after it.
const maxWrittenKeys = 100_000

func (w Workload) validateWrite(catalog *Catalog, duration time.Duration) error {
	var problems problem.List
	var given []string
	if w.Key != "" {
		given = append(given, "key")
	} else if len(w.Keys) > 0 {
		given = append(given, "keys")
	}
	if w.Top != 0 {
		given = append(given, "top")
	}
	if w.Sample != 0 {
		given = append(given, "sample")
	}
	switch count := w.writtenCount(); {
	case len(given) == 0:
		problems.Addf("key", "a write workload needs keys to write; add key: ID, keys: [ID, ID], top: N or sample: N")
	case len(given) > 1:
		problems.Addf(given[1], "%s and %s both choose the keys to write; keep one", given[0], given[1])
	case w.Absent && len(w.named()) == 0:
		problems.Addf("absent", "%s chooses keys that exist; name the new ids with key or keys", given[0])
	case count < 1:
		problems.Addf(given[0], "%d is not a number of keys; use 1 or more", count)
	case count > maxWrittenKeys:
		problems.Addf(given[0], "%s keys are too many to watch and restore; write at most %s", units.Count(count), units.Count(maxWrittenKeys))
	case len(w.named()) > 0:
		problems.Add("", w.validateNamed(catalog))
	case catalog != nil && count > catalog.Len():
		problems.Addf(given[0], "there are only %s keys; use at most that many, or add keys", units.Count(catalog.Len()))
	}
	if w.writesOnce() && w.At < duration && w.For > duration-w.At {
		problems.Addf("for", "the run ends at %s, before these writes would; use at most %s, or lengthen the run", duration, duration-w.At)
	}
	return problems.Err()
}

func (w Workload) writesOnce() bool { return w.Writes() && w.Rate == 0 && len(w.Stages) == 0 }

// writtenCount relies on only one way of choosing keys being in use.
func (w Workload) writtenCount() int64 { return int64(len(w.named())) + w.Top + w.Sample }

// WrittenRanks returns every key that the workload may write, in the order of
// their first writes: at most 100,000, and none for a workload that reads.
func (w Workload) WrittenRanks(catalog *Catalog, seed uint64) []int64 {
	if !w.Writes() {
		return nil
	}
	if ids := w.named(); len(ids) > 0 {
		return ranksOf(catalog, ids)
	}
	shuffled := newPermutation(catalog.Len(), randomFor(seed, "sample", w.Name))
	ranks := make([]int64, min(w.writtenCount(), catalog.Len()))
	for i := range ranks {
		ranks[i] = int64(i) + 1
		if w.Sample > 0 {
			ranks[i] = shuffled.at(int64(i)) + 1
		}
	}
	return ranks
}

// WrittenIDs returns the ids of WrittenRanks. A key that does not exist yet has the rank 0, but an id.
func (w Workload) WrittenIDs(catalog *Catalog, seed uint64) []string {
	if w.Writes() && len(w.named()) > 0 {
		return slices.Clone(w.named())
	}
	var ids []string
	for _, rank := range w.WrittenRanks(catalog, seed) {
		ids = append(ids, catalog.ID(rank))
	}
	return ids
}

// pickInTurn keeps each key's writes as far apart as it can: a write that
// comes soon after another clears a stuck entry before it is seen.
func pickInTurn(catalog *Catalog, ids []string) picker {
	ranks := ranksOf(catalog, ids)
	var turn int
	return func(request *Request) {
		request.Rank, request.ID = ranks[turn], append(request.ID[:0], ids[turn]...)
		turn = (turn + 1) % len(ranks)
	}
}

// spread paces writes without a rate evenly over their span, which may be empty.
func (s schedule) spread() pacer {
	var sent int64
	return func() (time.Duration, bool) {
		sent++
		return s.spreadAt(sent - 1), true
	}
}

func (s schedule) spreadAt(index int64) time.Duration {
	// In two parts, since length times index can overflow.
	each := s.exactly / s.times
	length, i, n := s.to-s.from-time.Duration(s.times-1)*s.every, time.Duration(index%each), time.Duration(each)
	return s.from + time.Duration(index/each)*s.every + length/n*i + length%n*i/n
}

// spreadBefore counts the writes that are due before t.
func (s schedule) spreadBefore(t time.Duration) int {
	return sort.Search(int(s.exactly), func(i int) bool { return s.spreadAt(int64(i)) >= t })
}
