package logs

import (
	"cmp"
	"container/heap"
	"math/rand/v2"
	"slices"
)

// held is a read that waits for its turn. Its path and id lie one after the other in its bucket's text.
type held struct {
	nanos, offset          uint32
	pathLen, idLen, status uint16
	head, whole            bool
}

// What a read and a bucket cost in memory, apart from their text.
const heldSize, bucketSize = 16, 160

// bucket has the reads of one second, in the order in which they were read.
type bucket struct {
	second int64
	reads  []held
	text   []byte
}

func (b *bucket) add(r *record, path, id []byte) {
	b.reads = append(b.reads, held{
		nanos: uint32(r.nanos % second), offset: uint32(len(b.text)),
		pathLen: uint16(len(path)), idLen: uint16(len(id)), status: uint16(r.status),
		head: r.head, whole: r.whole,
	})
	b.text = append(append(b.text, path...), id...)
}

func (b *bucket) size() int { return bucketSize + len(b.reads)*heldSize + len(b.text) }

// reorderer keeps reads by the second, which costs far less than a heap of single reads
// and shows how many a second has before they are spread.
type reorderer struct {
	seed    uint64
	random  rand.PCG
	buckets map[int64]*bucket
	order   bucketHeap
	recent  *bucket // the last one added to
	spare   *bucket
	size    int
	// closed is the latest second to have been released, or -1.
	closed int64
}

func (o *reorderer) add(r *record, path, id []byte) {
	sec := r.nanos / second
	b := o.recent
	if b == nil || b.second != sec {
		b = o.buckets[sec]
		if b == nil {
			b, o.spare = o.spare, nil
			if b == nil {
				b = &bucket{}
			}
			b.second, o.buckets[sec] = sec, b
			heap.Push(&o.order, b)
			o.size += bucketSize
		}
		o.recent = b
	}
	b.add(r, path, id)
	o.size += heldSize + len(path) + len(id)
}

// release returns the earliest second, spread and sorted.
func (o *reorderer) release() *bucket {
	b := heap.Pop(&o.order).(*bucket)
	delete(o.buckets, b.second)
	o.size, o.closed, o.recent = o.size-b.size(), b.second, nil
	o.spread(b)
	byTime := func(x, y held) int { return cmp.Compare(x.nanos, y.nanos) }
	if !slices.IsSortedFunc(b.reads, byTime) {
		slices.SortStableFunc(b.reads, byTime)
	}
	return b
}

// spread gives reads logged to the whole second uniformly random times in it, and keeps their
// order, so that a scan stays a scan: the running sums of exponential gaps, scaled to one
// second, are sorted uniform draws. The gaps are drawn twice rather than stored.
func (o *reorderer) spread(b *bucket) {
	random := rand.New(&o.random)
	restart := func() { o.random.Seed(o.seed, uint64(b.second)*0x9e3779b97f4a7c15) }
	restart()
	total := 0.0
	for _, read := range b.reads {
		if read.whole {
			total += random.ExpFloat64()
		}
	}
	total += random.ExpFloat64()
	restart()
	sum := 0.0
	for i := range b.reads {
		if b.reads[i].whole {
			sum += random.ExpFloat64()
			b.reads[i].nanos = uint32(sum / total * float64(second-1))
		}
	}
}

// recycle keeps a delivered bucket's memory, unless a past burst left it mostly unused.
func (o *reorderer) recycle(b *bucket) {
	if len(b.reads) >= cap(b.reads)/2 && len(b.text) >= cap(b.text)/2 {
		b.reads, b.text, o.spare = b.reads[:0], b.text[:0], b
	}
}

type bucketHeap []*bucket

func (h bucketHeap) Len() int           { return len(h) }
func (h bucketHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h bucketHeap) Less(i, j int) bool { return h[i].second < h[j].second }
func (h *bucketHeap) Push(b any)        { *h = append(*h, b.(*bucket)) }
func (h *bucketHeap) Pop() any {
	end := len(*h) - 1
	last := (*h)[end]
	(*h)[end], *h = nil, (*h)[:end]
	return last
}
