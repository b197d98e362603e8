package resource

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// minReads is the fewest reads whose median is worth anything.
	minReads = 10
	// lostWait is what a read without a full answer counts as, in seconds, unless an answered one took longer.
	lostWait = 1.0
)

// Summary is what Name needs of one run.
type Summary struct {
	// Uses leaves out a resource whose size is not known.
	Uses []Use `json:"uses,omitempty"`
	// Worst is the seconds in which reads fared worst.
	Worst Period `json:"worst"`
	// Best has the quickest that hits and misses were in any second.
	Best Waits `json:"best"`
	// Exact is set if the parts state their sizes and busy times, as the reference shop's do.
	Exact bool `json:"exact,omitempty"`
	// Proxied is set if an HTTP cache answers reads, whose misses go to the app servers.
	Proxied bool `json:"proxied,omitempty"`
	// Faulted is set if a chaos step was in force in the worst seconds.
	Faulted bool `json:"faulted,omitempty"`
}

// Period is what the readers and the system saw in some seconds of a run.
type Period struct {
	Span results.Span `json:"-"`
	// Reads is a rate. Missed is the share of them that were no hits, and 1 if replies do not say.
	Reads  float64 `json:"reads"`
	Missed float64 `json:"missed"`
	Waits
	Activity
}

// Waits are typical times in seconds, or 0 if there were too few such reads.
//
// A recording has one histogram for both, so hits are taken to be the quicker reads: with 80% hits,
// Hit is the 40th percentile and Miss the 90th. If replies do not say, Hit is the 10th and Miss is 0.
type Waits struct {
	Hit  float64 `json:"hit_time,omitempty"`
	Miss float64 `json:"miss_time,omitempty"`
}

// keepBest takes whichever of other's times are known and quicker.
func (w *Waits) keepBest(other Waits) {
	w.Hit, w.Miss = least(w.Hit, other.Hit), least(w.Miss, other.Miss)
}

// least is the lower of two figures, of which 0 is not known.
func least(a, b float64) float64 {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

// Summarize reads a run's use of each resource from its recording.
func Summarize(rec *results.Recording) Summary {
	m := NewMeters(rec)
	s := Summary{Uses: m.uses()}
	s.Exact = m.readings.Len() > 0 && slices.ContainsFunc(m.readings.Item(0).Databases, func(d results.DatabaseReading) bool { return d.Pool > 0 })
	s.Proxied = slices.ContainsFunc(rec.Plan.Workloads, func(w results.Workload) bool { return !w.Writes && rec.Plan.ReadRoute(w.Route).Proxy })

	cells, seconds := coveredCells(rec)
	if seconds == 0 {
		return s
	}
	trouble := make([]float64, seconds)
	for i := range trouble {
		reads := sumReads(&rec.Plan, cells.Between(time.Duration(i)*time.Second, time.Duration(i+1)*time.Second))
		trouble[i] = reads.trouble()
		s.Best.keepBest(reads.waits())
	}
	shortest := int(peakLength / time.Second)
	if s.Exact {
		shortest = 1
	}
	from, to := worstSeconds(trouble, shortest)
	span := results.Span{From: time.Duration(from) * time.Second, To: time.Duration(to) * time.Second}
	reads := sumReads(&rec.Plan, metric.CellsIn(cells, span))
	s.Worst = Period{Span: span, Reads: float64(reads.asked()) / float64(to-from), Missed: reads.missed(), Waits: reads.waits(), Activity: m.During(span)}
	s.Faulted = slices.ContainsFunc(rec.Steps, func(step results.Step) bool {
		return step.Began < span.To && (!step.Undone || step.UndoneAt > span.From)
	})
	return s
}

// coveredCells leaves out the time that no reading covers, as at the end of a run that was stopped.
// It also counts the seconds up to the last read.
func coveredCells(rec *results.Recording) (cells metric.Cells, seconds int) {
	end, readings := rec.Plan.Duration, rec.ReadingList()
	if readings.Len() > 1 {
		end = min(end, readings.Item(readings.Len()-1).At.Round(time.Second))
	}
	cells = rec.CellList().Between(0, end)
	for i := cells.Len() - 1; i >= 0 && seconds == 0; i-- {
		cell := cells.Item(i)
		if !rec.Plan.Workloads[cell.Workload].Writes {
			seconds = int(cell.At/time.Second) + 1
		}
	}
	return cells, seconds
}

// worstSeconds grows from the worst second for as long as its neighbours are half as bad, or it is too short.
func worstSeconds(trouble []float64, shortest int) (from, to int) {
	worst := slices.Max(trouble)
	from = slices.Index(trouble, worst)
	at := func(second int) float64 {
		if second < 0 || second >= len(trouble) {
			return -1
		}
		return trouble[second]
	}
	for to = from + 1; ; {
		before, after := at(from-1), at(to)
		switch next := max(before, after); {
		case next < 0, next < worst/2 && to-from >= shortest:
			return from, to
		case before > after:
			from--
		default:
			to++
		}
	}
}

// reads is the sum of some cells.
type reads struct {
	results.Counts
	service results.Distribution
	// waited is the seconds that the answered ones took in all.
	waited float64
}

func sumReads(plan *results.Plan, cells metric.Cells) *reads {
	r := &reads{}
	for cell := range cells.All() {
		if plan.Workloads[cell.Workload].Writes {
			continue
		}
		r.Add(cell.Counts)
		r.service.Add(cell.Service)
		cell.Service.Each(func(least, _ time.Duration, count int64) { r.waited += least.Seconds() * float64(count) })
	}
	return r
}

func (r *reads) asked() int64 { return r.Due - r.Lost }

func (r *reads) missed() float64 { return 1 - float64(r.Hits)/float64(max(r.asked(), 1)) }

// trouble is the seconds that readers lost in all. A mean would let a few reads in a quiet second outweigh the peak.
func (r *reads) trouble() float64 {
	return r.waited + lostWait*float64(r.Errors()+r.Dropped+r.Degraded)
}

func (r *reads) waits() (w Waits) {
	// Reads that got no reply rank after all that did.
	rank := func(n int64) float64 {
		if n > r.service.Count() {
			return max(r.service.Max().Seconds(), lostWait)
		}
		_, most := r.service.Rank(n)
		return most.Seconds()
	}
	others := r.service.Count() + metric.Unanswered(r.Counts) - r.Hits
	if r.Hits >= minReads {
		w.Hit = rank(r.Hits / 2)
	}
	switch {
	case others < minReads:
	case r.HitField == 0:
		w.Hit = rank(others / 10)
	default:
		w.Miss = rank(r.Hits + others/2)
	}
	return w
}
