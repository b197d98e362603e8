package clock

import "time"

type alarm struct {
	at      time.Duration
	order   uint64
	sleeper *coroutine
	wakes   uint64
}

func (a alarm) before(b alarm) bool {
	return a.at < b.at || a.at == b.at && a.order < b.order
}

// alarmQueue is a binary heap. container/heap would allocate for every alarm.
type alarmQueue struct {
	heap   []alarm
	pushed uint64
}

func (q *alarmQueue) push(at time.Duration, sleeper *coroutine) {
	q.pushed++
	added := alarm{at, q.pushed, sleeper, sleeper.wakes}
	q.heap = append(q.heap, added)
	i := len(q.heap) - 1
	for ; i > 0 && added.before(q.heap[(i-1)/2]); i = (i - 1) / 2 {
		q.heap[i] = q.heap[(i-1)/2]
	}
	q.heap[i] = added
}

func (q *alarmQueue) pop() (alarm, bool) {
	size := len(q.heap) - 1
	if size < 0 {
		return alarm{}, false
	}
	first, moved := q.heap[0], q.heap[size]
	i := 0
	for child := 1; child < size; child = 2*i + 1 {
		if child+1 < size && q.heap[child+1].before(q.heap[child]) {
			child++
		}
		if !q.heap[child].before(moved) {
			break
		}
		q.heap[i], i = q.heap[child], child
	}
	q.heap[i] = moved
	q.heap = q.heap[:size]
	return first, true
}
