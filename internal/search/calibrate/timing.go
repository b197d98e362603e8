package calibrate

import (
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/results"
)

// maxVisits bounds the reads, of all runs together, that each supposed queue is tried on.
const maxVisits = 60_000

// visitsOf puts the runs one after another, with up to limit reads of each.
func visitsOf(runs []*run, limit int) (visits []visit) {
	var start time.Duration
	for _, r := range runs {
		for i, read := range r.reads[:min(len(r.reads), limit)] {
			visits = append(visits, visit{
				arrive: (start + read.Sent).Seconds(), end: (start + read.Sent + read.Took).Seconds(), read: i,
				miss: read.Miss, timed: (read.Hit || read.Miss) && !read.Disturbed,
			})
		}
		start += r.span + time.Hour
	}
	return visits
}

// timing is what the times of single reads show.
type timing struct {
	// workers hold a read from start to end, and loop only for as long as a hit takes. Each is the zero queue if none was seen.
	workers, loop queue
	serverDoubt   float64
	// hit and miss are the times of reads without any wait. miss includes the waits for the pool until settlePool.
	hit, miss times
	// crowd and missCrowd are the most reads and misses that were often served at once.
	crowd, missCrowd int
	// misses is where they may queue for the database, and pools has the queues that might be there.
	misses      *station
	pools       []queue
	poolOutside outsideRange
	// sharedFills is set if a miss waits for a fill of its key that is under way.
	sharedFills bool
}

// measureTiming looks first for queues in the app servers, where hits wait too, and then for one that only misses meet.
// inDatabase is the database's own time for each miss, or 0 if it is not known.
func measureTiming(runs []*run, inDatabase float64) timing {
	limit := maxVisits / len(runs)
	visits := visitsOf(runs, limit)
	var t timing
	t.sharedFills = markSharedFills(runs, visits, limit)

	const mostOutside = 0.9
	front := newStation(visits, true, false)
	outside := outsideRange{0, mostOutside * front.hit.time}
	// If most of a miss's time is the app's own work, then that time, too, tells of the servers.
	ownWork := inDatabase > 0 && inDatabase < 0.4*(front.miss.time-front.hit.time)
	findWorkers := func(visits []visit) (*station, []queue) {
		s := newStation(visits, true, ownWork)
		return s, s.survey(outside, inTurn, sliced)
	}
	whole, workers := findWorkers(visits)
	loops := front.survey(outside, frontOnly)
	// Either kind of queue explains a part of the other's waits, so the better goes first and the other gets what is left.
	// Where there are few misses they are hard to tell apart, and workers are the more cautious guess.
	if best(loops).gain > 1.1*best(workers).gain {
		whole, workers = findWorkers(front.without(best(loops)))
		visits = whole.without(best(workers))
	} else {
		front = newStation(whole.without(best(workers)), true, false)
		loops = front.survey(outside, frontOnly)
		visits = front.without(best(loops))
	}
	t.workers, t.loop = best(workers), best(loops)
	t.hit, t.miss = timesOf(visits, false), timesOf(visits, true)
	t.serverDoubt = doubt(t.loop, loops, t.hit.mean)
	if t.workers.places > 0 {
		missShare := ratio(float64(t.miss.count), float64(t.miss.count+t.hit.count))
		t.serverDoubt = doubt(t.workers, workers, t.hit.mean+missShare*(t.miss.mean-t.hit.mean))
	}
	const often = 0.995
	t.crowd = newStation(visits, false, false).crowd(often)

	t.misses = newStation(slices.DeleteFunc(visits, func(v visit) bool { return !v.miss || v.shared }), false, true)
	t.missCrowd = t.misses.crowd(often)
	before := min(front.hit.time, t.misses.miss.time)
	// A connection is held at least while the database works.
	t.poolOutside = outsideRange{before, before + max(min(0.8*(t.misses.miss.time-before), t.misses.miss.mean-before-inDatabase), 0)}
	t.pools = t.misses.survey(t.poolOutside, inTurn, sliced)
	return t
}

// poolOf is the queue of a pool with that many connections that fits the misses best.
func (t *timing) poolOf(connections float64) queue {
	if connections >= float64(t.misses.crowd(1)) {
		return queue{places: connections, outside: t.poolOutside.least}
	}
	// A miss with several queries queues for each, which is more like sharing the pool than taking turns.
	turns := t.misses.bestOutside(queue{discipline: inTurn, places: connections}, t.poolOutside)
	shared := t.misses.bestOutside(queue{discipline: sliced, places: connections}, t.poolOutside)
	if shared.gain > turns.gain {
		return shared
	}
	return turns
}

// markSharedFills finds out whether a miss that comes during its key's fill ends with that fill, and if so marks those.
func markSharedFills(runs []*run, visits []visit, limit int) bool {
	var followers []int
	var telling, together float64
	next := 0
	for _, r := range runs {
		fills := map[uint32]results.TracedRead{}
		for _, read := range r.reads[:min(len(r.reads), limit)] {
			next++
			if !read.Miss {
				continue
			}
			fill, known := fills[read.Key]
			late := read.Sent - fill.Sent
			if !known || late >= fill.Took {
				fills[read.Key] = read
				continue
			}
			followers = append(followers, next-1)
			// One that came just after the first would end with it anyway.
			if late > fill.Took/3 {
				telling++
				if (late + read.Took - fill.Took).Abs() < late/4 {
					together++
				}
			}
		}
	}
	if telling < 10 || together < 0.7*telling {
		return false
	}
	for _, i := range followers {
		visits[i].shared, visits[i].timed = true, false
	}
	return true
}

// guessMisses tells hits from misses by their time, for a run whose replies do not say.
func guessMisses(r *run, said reported) {
	label := func(visits []visit, slow float64) {
		for _, v := range visits {
			r.reads[v.read].Hit, r.reads[v.read].Miss = v.took() <= slow, v.took() > slow
		}
	}
	all := newStation(visitsOf([]*run{r}, len(r.reads)), false, false)
	few := all.crowd(0.4) - 1
	var quiet []float64
	for i, v := range all.visits {
		if all.crowds[i] <= few {
			quiet = append(quiet, v.took())
		}
	}
	slices.Sort(quiet)
	slow := slowFrom(quiet, said)
	label(all.visits, slow)
	if math.IsInf(slow, 1) {
		return
	}
	// A hit that waited for a worker is slow too, so take such waits out, and judge again.
	s := newStation(visitsOf([]*run{r}, maxVisits/3), true, true)
	s.unsure = true
	q := best(s.survey(outsideRange{0, 0.9 * s.hit.time}, inTurn, sliced, frontOnly))
	label(newStation(visitsOf([]*run{r}, len(r.reads)), false, false).without(q), slow)
}

// slowFrom is the time that best splits sorted times into hits and misses, or infinite if they are all of one kind.
func slowFrom(sorted []float64, said reported) float64 {
	const rare, common = 0.002, 0.98
	if said.hasCache && said.lookups > 0.5 {
		// A page may miss one of its entries, or all of them.
		slow, _ := split(sorted, max(0.9*said.cacheMisses/max(said.lookups, 1), rare), min(1.1*said.cacheMisses, common))
		return slow
	}
	most := common
	if said.hasDatabase {
		most = min(1.1*said.queries, common)
	}
	slow, distinct := split(sorted, rare, most)
	switch {
	case distinct:
	case most < common:
		slow, _ = split(sorted, max(0.9*said.queries, rare), most)
	default:
		slow = math.Inf(1)
	}
	return slow
}

// split finds by Otsu's method, on the logarithms, the time that between least and most of the sorted times exceed.
// It reports whether they really are of two kinds.
func split(sorted []float64, least, most float64) (slow float64, distinct bool) {
	logs := make([]float64, len(sorted))
	var sum, squares float64
	for i, took := range sorted {
		logs[i] = math.Log(max(took, 1e-6))
		sum, squares = sum+logs[i], squares+logs[i]*logs[i]
	}
	n, below, widest := float64(len(logs)), 0.0, 0.0
	slow = math.Inf(1)
	for i := 1; i < len(logs); i++ {
		below += logs[i-1]
		share := 1 - float64(i)/n
		gap := (sum-below)/(n-float64(i)) - below/float64(i)
		between := share * (1 - share) * gap * gap
		if share >= least && share <= most && between > widest {
			slow, widest = (sorted[i-1]+sorted[i])/2, between
			// Cutting a single bell in two explains 64% of its variance.
			distinct = between > 0.75*(squares/n-sum*sum/n/n) && gap > math.Log(1.5)
		}
	}
	return slow, distinct
}
