package clock

import "time"

type alarm struct {
	at      time.Duration
	order   uint64
	sleeper *coroutine
	wakes   uint64
}

func (a *alarm) before(b *alarm) bool {
	return a.at < b.at || a.at == b.at && a.order < b.order
}

// maxLaneSleep keeps a long sleep from holding a lane that many short ones could use.
const maxLaneSleep = time.Millisecond

// alarmQueue gives alarms in order of time, and then of pushing.
//
// Nearly all sleeps have one of a few short lengths, such as a network leg. Alarms
// of one length fall due in the order in which they were set, so they queue in a
// lane at constant cost. Only the rest pay for the heap.
type alarmQueue struct {
	lanes  [3]alarmLane
	heap   alarmHeap
	pushed uint64
}

// alarmLane is a ring whose size is a power of two.
type alarmLane struct {
	length      time.Duration
	ring        []alarm
	head, count int
}

func (q *alarmQueue) push(now, length time.Duration, sleeper *coroutine) {
	q.pushed++
	added := alarm{now + length, q.pushed, sleeper, sleeper.wakes}
	var free *alarmLane
	for i := range q.lanes {
		switch lane := &q.lanes[i]; {
		case lane.length == length:
			lane.push(added)
			return
		case lane.count == 0:
			free = lane
		}
	}
	if free == nil || length > maxLaneSleep {
		q.heap.push(added)
		return
	}
	free.length = length
	free.push(added)
}

// first returns the next alarm, or nil, and its lane, which is nil for the heap.
func (q *alarmQueue) first() (first *alarm, from *alarmLane) {
	if len(q.heap) > 0 {
		first = &q.heap[0]
	}
	for i := range q.lanes {
		if lane := &q.lanes[i]; lane.count > 0 && (first == nil || lane.ring[lane.head].before(first)) {
			first, from = &lane.ring[lane.head], lane
		}
	}
	return first, from
}

func (q *alarmQueue) pop() (alarm, bool) {
	first, lane := q.first()
	switch {
	case first == nil:
		return alarm{}, false
	case lane == nil:
		return q.heap.pop(), true
	}
	lane.head, lane.count = (lane.head+1)&(len(lane.ring)-1), lane.count-1
	return *first, true
}

func (l *alarmLane) push(added alarm) {
	if l.count == len(l.ring) {
		grown := make([]alarm, max(2*l.count, 16))
		copy(grown[copy(grown, l.ring[l.head:]):], l.ring[:l.head])
		l.ring, l.head = grown, 0
	}
	l.ring[(l.head+l.count)&(len(l.ring)-1)] = added
	l.count++
}

// alarmHeap is a binary heap. container/heap would allocate for every alarm.
type alarmHeap []alarm

func (h *alarmHeap) push(added alarm) {
	*h = append(*h, added)
	heap, i := *h, len(*h)-1
	for ; i > 0 && added.before(&heap[(i-1)/2]); i = (i - 1) / 2 {
		heap[i] = heap[(i-1)/2]
	}
	heap[i] = added
}

func (h *alarmHeap) pop() alarm {
	heap, size := *h, len(*h)-1
	first, moved := heap[0], heap[size]
	i := 0
	for child := 1; child < size; child = 2*i + 1 {
		if child+1 < size && heap[child+1].before(&heap[child]) {
			child++
		}
		if !heap[child].before(&moved) {
			break
		}
		heap[i], i = heap[child], child
	}
	heap[i], *h = moved, heap[:size]
	return first
}
