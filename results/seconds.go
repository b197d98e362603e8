package results

import "time"

const (
	// longestWait is how long a second is held back for a follower's part of it.
	longestWait = 2 * time.Second
	// furthestAhead bounds the seconds that are held.
	furthestAhead = time.Minute
	// earlyFlush allows for a follower's clock being corrected as it flushes.
	earlyFlush = 100 * time.Millisecond
)

// second sums up the requests that ended within one second, on any number of workers.
type second struct {
	workloads []RecentWorkload
	latency   Histogram
}

func (s *second) addWorkload(index int, counts Counts, service Histogram) {
	for len(s.workloads) <= index {
		s.workloads = append(s.workloads, RecentWorkload{})
	}
	w := &s.workloads[index]
	w.Add(counts)
	w.Service = w.Service.plus(service)
}

func (s *second) addCell(cell Cell) {
	s.addWorkload(cell.Workload, cell.Counts, cell.Service)
	s.latency = s.latency.plus(cell.Latency)
}

func (s *second) add(other second) {
	for i, w := range other.workloads {
		s.addWorkload(i, w.Counts, w.Service)
	}
	s.latency = s.latency.plus(other.latency)
}

// seconds lines up the workers' flushes. Taking them as they come would show a dip whenever one is
// late, and let an abort rule take the healthy workers' part of a second for a recovery.
type seconds struct {
	// waiting begins with the second that follows shown.
	waiting []second
	shown   time.Duration

	ownSent    int64
	ownFlushed time.Duration
}

func wholeSeconds(flushed time.Duration) time.Duration {
	return (flushed + earlyFlush).Truncate(time.Second)
}

// add counts a part whose second was shown already in the next one.
func (q *seconds) add(flushed time.Duration, part second) {
	index := int(min(max(wholeSeconds(flushed)-q.shown-time.Second, 0), furthestAhead) / time.Second)
	for len(q.waiting) <= index {
		q.waiting = append(q.waiting, second{})
	}
	q.waiting[index].add(part)
}

// take returns all up to a moment.
func (q *seconds) take(until time.Duration) (sum second) {
	n := min(int((until-q.shown)/time.Second), len(q.waiting))
	for _, s := range q.waiting[:n] {
		sum.add(s)
	}
	q.waiting, q.shown = q.waiting[n:], until
	return sum
}

// gather replaces the leader's own figures with the next second that is complete, or overdue.
func (c *crew) gather(now time.Duration, recent *Recent) {
	q := &c.seconds
	var own second
	for _, cell := range recent.Cells {
		q.ownSent += cell.Sent
		own.addCell(cell)
	}
	q.ownFlushed = now
	if c.plan.Workers == 1 {
		return
	}
	q.add(now, own)

	complete := wholeSeconds(now)
	for index := 1; index < c.plan.Workers; index++ {
		if m := c.members[index]; m == nil {
			complete = 0
		} else if m.end == nil && m.refusal == "" && m.stated.Problem == "" {
			complete = min(complete, wholeSeconds(m.flushed))
		}
	}
	until := max(min(complete, q.shown+time.Second), wholeSeconds(now)-longestWait)
	clear(recent.ByWorkload)
	recent.P99, recent.Waiting = 0, until <= q.shown
	if recent.Waiting {
		return
	}
	recent.Span.From = now - (until - q.shown)
	sum := q.take(until)
	copy(recent.ByWorkload, sum.workloads)
	var latency Distribution
	latency.Add(sum.latency)
	recent.P99 = latency.Percentile(99)
}
