package results

import (
	"maps"
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/paged"
)

// List is one of a recording's lists that grow with the length of the run, whether it came from Read or from Stream.
// It has the methods Len, Item, Slice, All, FirstFrom, Between and Err.
type List[T any] = paged.List[T]

// lists are those that Stream keeps out of memory.
type lists struct {
	cells    List[Cell]
	samples  map[string]List[Sample]
	hotKeys  List[HotKeys]
	usage    List[Usage]
	readings List[Readings]
}

// CellList has what Cells has after Read. Its Err speaks for all of the recording's lists.
func (r *Recording) CellList() List[Cell] {
	if r.streamed != nil {
		return r.streamed.cells
	}
	return paged.Of(cellCodec, r.Cells)
}

// SampleLists has what Samples has after Read.
func (r *Recording) SampleLists() map[string]List[Sample] {
	if r.streamed != nil {
		return maps.Clone(r.streamed.samples)
	}
	bySignal := map[string]List[Sample]{}
	for signal, samples := range r.Samples {
		bySignal[signal] = paged.Of(sampleCodec, samples)
	}
	return bySignal
}

// HotKeyList has what HotKeys has after Read. On many workers it is not in order of time.
func (r *Recording) HotKeyList() List[HotKeys] {
	if r.streamed != nil {
		return r.streamed.hotKeys
	}
	return paged.Of(hotKeysCodec, r.HotKeys)
}

// UsageList has what Usage has after Read. On many workers it is not in order of time.
func (r *Recording) UsageList() List[Usage] {
	if r.streamed != nil {
		return r.streamed.usage
	}
	return paged.Of(usageCodec, r.Usage)
}

// ReadingList has what Readings has after Read.
func (r *Recording) ReadingList() List[Readings] {
	if r.streamed != nil {
		return r.streamed.readings
	}
	return paged.Of(readingsCodec, r.Readings)
}

// listBuilder makes the lists from a file's records. Without a store they are in memory.
type listBuilder struct {
	store    *paged.Store
	cells    *paged.Sorter[Cell]
	samples  map[string]*paged.Sorter[Sample]
	hotKeys  *paged.Builder[HotKeys]
	usage    *paged.Builder[Usage]
	readings *paged.Builder[Readings]
}

func newListBuilder(store *paged.Store) *listBuilder {
	return &listBuilder{
		store: store, cells: paged.NewSorter(store, cellCodec), samples: map[string]*paged.Sorter[Sample]{},
		hotKeys: paged.NewBuilder(store, hotKeysCodec), usage: paged.NewBuilder(store, usageCodec), readings: paged.NewBuilder(store, readingsCodec),
	}
}

func (b *listBuilder) addSample(s *Sample) {
	if b.samples[s.Signal] == nil {
		b.samples[s.Signal] = paged.NewSorter(b.store, sampleCodec)
	}
	b.samples[s.Signal].Add(s)
}

// finish gives the recording its lists.
func (b *listBuilder) finish(r *Recording) {
	l := &lists{b.wholeCells(), map[string]List[Sample]{}, b.hotKeys.List(), b.usage.List(), b.readings.List()}
	for signal, samples := range b.samples {
		inOrder := paged.NewBuilder(b.store, sampleCodec)
		for sample := range samples.Sorted() {
			inOrder.Add(sample)
		}
		l.samples[signal] = inOrder.List()
	}
	if b.store != nil {
		r.streamed = l
		return
	}
	r.Cells, r.HotKeys, r.Usage, r.Readings = paged.Items(l.cells), paged.Items(l.hotKeys), paged.Items(l.usage), paged.Items(l.readings)
	for signal, samples := range l.samples {
		r.Samples[signal] = paged.Items(samples)
	}
}

// wholeCells merges the parts of each cell, one tick at a time.
func (b *listBuilder) wholeCells() List[Cell] {
	whole := paged.NewBuilder(b.store, cellCodec)
	var tick []Cell
	var workloads []int
	places := map[int]int{}
	endTick := func() {
		slices.Sort(workloads)
		for _, workload := range workloads {
			whole.Add(&tick[places[workload]])
			delete(places, workload)
		}
		tick, workloads = tick[:0], workloads[:0]
	}
	for part := range b.cells.Sorted() {
		if len(tick) > 0 && tick[0].At != part.At {
			endTick()
		}
		upsert(&tick, places, part.Workload, *part, (*Cell).merge)
		if len(tick) > len(workloads) {
			workloads = append(workloads, part.Workload)
		}
	}
	endTick()
	return whole.List()
}
