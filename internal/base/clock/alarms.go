package clock

import "time"

type alarm struct {
	at      time.Duration
	order   uint64
	sleeper *coroutine
	wakes   uint64
	// call takes the place of a sleeper.
	call func()
}

func (a *alarm) before(b *alarm) bool {
	return a.at < b.at || a.at == b.at && a.order < b.order
}

const (
	// maxLaneSleep keeps a long sleep from holding a lane that many short ones could use.
	maxLaneSleep = 2 * time.Millisecond
	// laneWidth is how much the lengths of one lane's sleeps may differ.
	laneWidth = 1 << 16 * time.Nanosecond
	// maxOvertaken is how many alarms a new one may pass in its lane. Beyond that a heap is quicker.
	maxOvertaken = 32
	// maxNearSleep tells work from timeouts.
	maxNearSleep = 100 * time.Millisecond
)

// alarmQueue gives alarms in order of time, and then of pushing.
//
// Nearly all sleeps have about one of a few short lengths, such as a round trip. Such
// alarms fall due in about the order in which they were set, so they queue in a lane at
// constant cost. Only the rest pay for a heap. Timeouts have a heap to themselves, because
// they stay in it long after their waits have ended, and would slow all the others.
type alarmQueue struct {
	// lanes[0] is kept for the shortest sleeps, among which is the start of every task.
	lanes     [3]alarmLane
	near, far alarmHeap
	pushed    uint64
}

// alarmLane is a sorted ring whose size is a power of two.
type alarmLane struct {
	// length is its sleeps', rounded down to laneWidth.
	length      time.Duration
	ring        []alarm
	head, count int
}

func (q *alarmQueue) push(length time.Duration, added alarm) {
	q.pushed++
	added.order = q.pushed
	switch lane := q.laneFor(length); {
	case lane != nil && (lane.count <= maxOvertaken || lane.nth(lane.count-1-maxOvertaken).at <= added.at):
		lane.push(added)
	case length <= maxNearSleep:
		q.near.push(added)
	default:
		q.far.push(added)
	}
}

func (q *alarmQueue) laneFor(length time.Duration) (free *alarmLane) {
	if length > maxLaneSleep {
		return nil
	}
	length -= length % laneWidth
	for i := range q.lanes {
		switch lane := &q.lanes[i]; {
		case lane.length == length:
			return lane
		case lane.count == 0 && i > 0:
			free = lane
		}
	}
	if free != nil {
		free.length = length
	}
	return free
}

// first returns the next alarm, or nil, and its lane, which is nil for a heap.
func (q *alarmQueue) first() (first *alarm, from *alarmLane) {
	if len(q.near) > 0 {
		first = &q.near[0]
	}
	if len(q.far) > 0 && (first == nil || q.far[0].before(first)) {
		first = &q.far[0]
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
	case lane != nil:
		lane.head, lane.count = (lane.head+1)&(len(lane.ring)-1), lane.count-1
		return *first, true
	case len(q.near) > 0 && first == &q.near[0]:
		return q.near.pop(), true
	}
	return q.far.pop(), true
}

func (l *alarmLane) nth(n int) *alarm { return &l.ring[(l.head+n)&(len(l.ring)-1)] }

func (l *alarmLane) push(added alarm) {
	if l.count == len(l.ring) {
		grown := make([]alarm, max(2*l.count, 16))
		copy(grown[copy(grown, l.ring[l.head:]):], l.ring[:l.head])
		l.ring, l.head = grown, 0
	}
	n := l.count
	for ; n > 0 && added.at < l.nth(n-1).at; n-- {
		*l.nth(n) = *l.nth(n - 1)
	}
	*l.nth(n) = added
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
