package calibrate

import (
	"cmp"
	"math"
	"slices"
)

// A queue is found by supposing one, and taking out of each read the wait that it would have had, given when the
// reads before it really ended. The right supposition leaves every read with about the time that it takes alone.
// One that is too small takes out waits that never were, and one that is too large leaves the crowded reads slow.

// All times in this file are in seconds.

// visit is one read's stay at what may be a queue.
type visit struct {
	arrive, end float64
	miss        bool
	// timed is set if the read was a hit or a miss, and its time is all the target's. Any other only takes up a place.
	timed bool
	// shared is set for a miss that only waited for another read's fill.
	shared bool
	// read is its place in the list that it was made from.
	read int
}

func (v visit) took() float64 { return v.end - v.arrive }

// discipline says how a queue shares out its places.
type discipline int

const (
	// inTurn holds a place for the whole of a read, first come first served, as workers and connections do.
	inTurn discipline = iota
	// sliced slows all reads alike once there are more than places, as threads on too few cores are.
	sliced
	// frontOnly holds a place only for as long as a hit takes, as an event loop does, which is free while a query runs.
	frontOnly
)

// queue is a supposed queue, and how well it explains the reads.
type queue struct {
	discipline discipline
	places     float64
	// outside is the part of each read's time that needs no place.
	outside float64

	// gain is how much likelier it makes the times than no queue does, as a natural logarithm.
	gain float64
	// waited counts the judged reads that it delays, and seconds the separate seconds in which it explains one.
	waited, seconds int
}

// minGain is the least that counts as evidence.
const minGain = 25

// shown reports whether chance, or a few stalls of the machine, cannot account for the gain.
func (q queue) shown() bool {
	const minGainEach, minSeconds = 0.1, 4
	return q.gain >= minGain && q.gain >= minGainEach*float64(q.waited) && q.seconds >= minSeconds
}

// station has the visits to one place where reads may queue, in order of arrival.
type station struct {
	visits []visit
	// byEnd indexes visits in order of their ends.
	byEnd     []int
	hit, miss usual
	// judgeHits and judgeMisses say whose times a queue has to explain.
	judgeHits, judgeMisses bool
	// unsure is set if a slow visit may be a miss or a hit that waited.
	unsure bool
	// crowds has how many others each visit found there.
	crowds []int
	// wait and slowdown are set by suppose, for each visit. slowdown is that of its last moment.
	wait, slowdown []float64
}

func newStation(visits []visit, judgeHits, judgeMisses bool) *station {
	slices.SortStableFunc(visits, func(a, b visit) int { return cmp.Compare(a.arrive, b.arrive) })
	n := len(visits)
	s := &station{
		visits: visits, judgeHits: judgeHits, judgeMisses: judgeMisses,
		byEnd: make([]int, n), crowds: make([]int, n), wait: make([]float64, n), slowdown: make([]float64, n),
	}
	for i := range s.byEnd {
		s.byEnd[i] = i
	}
	slices.SortStableFunc(s.byEnd, func(a, b int) int { return cmp.Compare(visits[a].end, visits[b].end) })
	ended := 0
	for i, v := range visits {
		for ended < n && visits[s.byEnd[ended]].end < v.arrive {
			ended++
		}
		s.crowds[i] = max(i-ended, 0)
	}
	s.hit, s.miss = s.usualOf(false), s.usualOf(true)
	return s
}

// crowd is the number in flight, itself included, that the given share of the visits did not exceed.
func (s *station) crowd(share float64) int {
	return quantile(slices.Sorted(slices.Values(s.crowds)), share) + 1
}

// usualOf looks at the fifth of the hits or misses that found the fewest others there.
func (s *station) usualOf(miss bool) usual {
	var crowds []int
	for i, v := range s.visits {
		if v.timed && v.miss == miss {
			crowds = append(crowds, s.crowds[i])
		}
	}
	slices.Sort(crowds)
	var times []float64
	for i, v := range s.visits {
		if v.timed && v.miss == miss && s.crowds[i] <= quantile(crowds, 0.2) {
			times = append(times, v.took())
		}
	}
	return newUsual(times)
}

// suppose works out each visit's wait at the queue, and scores it.
func (s *station) suppose(q queue) queue {
	if q.discipline == sliced {
		s.slice(q)
	} else {
		s.takeTurns(q)
	}
	q.gain, q.waited, q.seconds = 0, 0, 0
	lastSecond, onHits := math.Inf(-1), 0.0
	for i, v := range s.visits {
		if s.wait[i] <= 0 || !v.timed || v.miss && !s.judgeMisses || !v.miss && !s.judgeHits {
			continue
		}
		// Slicing squeezes times together, which must not count as explaining them.
		gain := s.surprise(v, 0) - s.surprise(v, s.wait[i]) - math.Log(s.slowdown[i])
		q.gain += gain
		q.waited++
		if !v.miss {
			onHits += gain
		}
		second := math.Floor(v.arrive)
		if gain > 1 && second > lastSecond {
			q.seconds, lastSecond = q.seconds+1, second
		}
	}
	// A queue that would hold up hits which were not held up is the misses' alone.
	if onHits < -minGain && !s.unsure {
		q.gain = min(q.gain, onHits)
	}
	return q
}

func (s *station) surprise(v visit, wait float64) float64 {
	switch own := v.took() - wait; {
	case s.unsure:
		return min(s.hit.surprise(own), s.miss.surprise(own)+1)
	case v.miss:
		return s.miss.surprise(own)
	default:
		return s.hit.surprise(own)
	}
}

// takeTurns starts each visit once fewer than q.places of those before it are still there.
func (s *station) takeTurns(q queue) {
	// latest has the latest ends so far, one for each place, in order.
	latest := slices.Repeat([]float64{math.Inf(-1)}, int(q.places))
	for i, v := range s.visits {
		arrive, end := v.arrive+q.outside, v.end
		s.wait[i], s.slowdown[i] = max(latest[0]-arrive, 0), 1
		if q.discipline == frontOnly && (v.miss || !v.timed) {
			end = min(end, v.arrive+s.wait[i]+s.hit.time)
		}
		if end > latest[0] {
			at, _ := slices.BinarySearch(latest, end)
			copy(latest, latest[1:at])
			latest[at-1] = end
		}
	}
}

// slice takes as a visit's wait the progress that it lost while the places were shared.
func (s *station) slice(q queue) {
	var now, lost, present float64
	advance := func(to float64) {
		if present > q.places {
			lost += (to - now) * (1 - q.places/present)
		}
		now = to
	}
	next := 0
	for _, leaving := range s.byEnd {
		end := s.visits[leaving].end
		for ; next < len(s.visits) && s.visits[next].arrive+q.outside < end; next++ {
			v := s.visits[next]
			if v.arrive+q.outside < v.end {
				advance(v.arrive + q.outside)
				s.wait[next] = lost
				present++
			}
		}
		if s.visits[leaving].arrive+q.outside >= end {
			s.wait[leaving], s.slowdown[leaving] = 0, 1
			continue
		}
		advance(end)
		s.wait[leaving], s.slowdown[leaving] = lost-s.wait[leaving], max(present/q.places, 1)
		present--
	}
}

// without returns the visits as they would have been without the queue: each arrives when its wait is over.
func (s *station) without(q queue) []visit {
	visits := slices.Clone(s.visits)
	if q.places > 0 {
		s.suppose(q)
		for i := range visits {
			visits[i].arrive = min(visits[i].arrive+s.wait[i], visits[i].end)
		}
	}
	return visits
}

// outsideRange bounds queue.outside.
type outsideRange struct{ least, most float64 }

// survey tries every likely size of the disciplines, each with its best time outside. The best queue comes first.
func (s *station) survey(outside outsideRange, disciplines ...discipline) (queues []queue) {
	most := float64(s.crowd(0.999))
	for _, d := range disciplines {
		for places := 1.0; places < most; places = nextSize(d, places) {
			queues = append(queues, s.bestOutside(queue{discipline: d, places: places}, outside))
		}
	}
	slices.SortStableFunc(queues, func(a, b queue) int { return cmp.Compare(b.gain, a.gain) })
	return queues
}

func nextSize(d discipline, places float64) float64 {
	switch {
	case d == inTurn:
		return places + max(1, math.Floor(places/20))
	case d == sliced && places < 2:
		// A thread that sometimes waits for the network counts as a little less than one.
		return places + 0.125*math.Floor(2*places-1)
	}
	return places + max(1, math.Floor(places/4))
}

// bestOutside tries times outside the queue in even steps, and then narrows in on the best.
func (s *station) bestOutside(q queue, outside outsideRange) queue {
	const steps, halvings = 4, 3
	q.outside = outside.least
	best := s.suppose(q)
	try := func(time float64) {
		if time < outside.least || time > outside.most {
			return
		}
		q.outside = time
		other := s.suppose(q)
		// A time outside makes the queue faster, so it has to earn its place.
		if other.gain > best.gain+0.5 {
			best = other
		}
	}
	step := (outside.most - outside.least) / steps
	for i := 1.0; i <= steps; i++ {
		try(min(outside.least+i*step, outside.most))
	}
	for i := 0; i < halvings && best.gain > 0; i++ {
		step /= 2
		around := best.outside
		try(around - step)
		try(around + step)
	}
	return best
}

// best returns the first of the queues if the reads show it, and otherwise the zero queue.
func best(queues []queue) queue {
	if len(queues) == 0 || !queues[0].shown() {
		return queue{}
	}
	return queues[0]
}

// doubt is the share by which the queues that explain the reads almost as well as q differ from it in their rate.
// mean is the time of a visit that does not wait.
func doubt(q queue, queues []queue, mean float64) float64 {
	const least, most = 0.05, 0.5
	rate := func(q queue) float64 { return ratio(q.places, mean-q.outside) }
	// The time in the queue is known from the reads that waited, and few of them tell it only roughly.
	share := max(least, 1/math.Sqrt(float64(q.waited+1)))
	for _, other := range queues {
		if other.gain >= q.gain-max(5, 0.03*q.gain) {
			share = max(share, math.Abs(ratio(rate(other), rate(q))-1))
		}
	}
	return min(share, most)
}
