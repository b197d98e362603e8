package diagnose

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// Signals that are no metrics of their own, but whose meaning is known.
const (
	cacheErrors    = "cache_errors"
	cacheEvictions = "cache_evictions"
	cacheRefusals  = "cache_refused_writes"
)

// A series has a figure for each second of the run.
type series func(second int) float64

// seconds are those from "from" up to, but not including, "to".
type seconds struct{ from, to int }

func secondsOf(span results.Span) seconds {
	from := secondOf(span.From)
	return seconds{from, max(from+1, secondOf(span.To-1)+1)}
}

func secondOf(at time.Duration) int { return int(at / time.Second) }

func (w seconds) span() results.Span {
	return results.Span{From: time.Duration(w.from) * time.Second, To: time.Duration(w.to) * time.Second}
}

func (w seconds) count() float64 { return float64(w.to - w.from) }

func (f series) sum(w seconds) (total float64) {
	for second := w.from; second < w.to; second++ {
		total += f(second)
	}
	return total
}

func (f series) mean(w seconds) float64 { return f.sum(w) / max(w.count(), 1) }

func overlap(a, b results.Span) bool { return a.From < b.To && b.From < a.To }

// maxLag is how long after it was due a request counts as late here.
const maxLag = 250 * time.Millisecond

// timeline is a recording by the second.
type timeline struct {
	*results.Recording
	// length counts the seconds up to the last in which a request was due.
	length int
	// byWorkload follows Plan.Workloads, and has a cell for each second.
	byWorkload []metric.Cells
	// missed is set once reportsHits is known, and sums has what count worked out lately.
	missed counter
	sums   map[sumID][]float64
	// reportsHits says, by workload, whether its route ever told a hit from a miss.
	reportsHits []bool

	// These are worked out when they are first needed.
	hotKeysOf   func() []indexes
	keys        func() *keyIndex
	knownFates  map[routeAndBound][]fate
	wrongValues func() []assertions.WrongValue
}

func newTimeline(rec *results.Recording) *timeline {
	t := &timeline{Recording: rec, knownFates: map[routeAndBound][]fate{}}
	t.keys = sync.OnceValue(func() *keyIndex { return indexKeys(rec) })
	t.wrongValues = sync.OnceValue(func() []assertions.WrongValue { return assertions.WrongValues(rec) })
	t.hotKeysOf = sync.OnceValue(t.indexHotKeys)
	var groupings []metric.Grouping
	for i := range rec.Plan.Workloads {
		groupings = append(groupings, func(workload int) (int, bool) { return 0, workload == i })
	}
	routes, merger := map[string]bool{}, metric.NewMerger(rec.CellList(), groupings)
	var part results.Cell
	for cell := range metric.CellsIn(rec.CellList(), results.Span{To: rec.Plan.Duration}).All() {
		if cell.HitField > 0 {
			routes[rec.Plan.Workloads[cell.Workload].Route] = true
		}
		part = *cell
		part.At, t.length = cell.At.Truncate(time.Second), secondOf(cell.At)+1
		// These two are settled tick by tick, so that one tick cannot offset another in the sum.
		part.HitField, part.Late = max(cell.HitField, cell.Hits+cell.NoValue), max(cell.Late, cell.Lag.Over(maxLag))
		merger.Add(&part)
	}
	t.byWorkload = merger.Lists()
	for _, w := range rec.Plan.Workloads {
		t.reportsHits = append(t.reportsHits, !w.Writes && routes[w.Route])
	}
	t.missed, t.sums = missedGiven(t.reportsHits), map[sumID][]float64{}
	return t
}

// A filter chooses workloads.
type filter func(results.Workload) bool

func anyRead(w results.Workload) bool  { return !w.Writes }
func absent(w results.Workload) bool   { return !w.Writes && w.Absent }
func scanning(w results.Workload) bool { return w.Type == "scan" }

// ordinary workloads read keys that exist, and that a cache may be expected to hold.
func ordinary(w results.Workload) bool { return anyRead(w) && !absent(w) && !scanning(w) }

// cellsIn returns all workloads' cells, tick by tick.
func (t *timeline) cellsIn(w seconds) metric.Cells {
	span := w.span()
	return t.CellList().Between(max(span.From, 0), min(span.To, t.Plan.Duration))
}

// seriesOf is 0 before and after the run.
func seriesOf(sums []float64) series {
	return func(second int) float64 {
		if second < 0 || second >= len(sums) {
			return 0
		}
		return sums[second]
	}
}

// signal returns a counter's rate, a ratio or a gauge's level, or nil if it was not sampled.
func (t *timeline) signal(name string) series {
	signal, planned := t.Plan.Signal(name)
	samples, _ := metric.Split(t.Recording, name)
	if !planned || samples.Len() < 2 {
		return nil
	}
	return func(second int) float64 {
		span := seconds{second, second + 1}.span()
		if signal.Kind == results.Gauge {
			return samples.At((span.From + span.To) / 2).Value
		}
		if figure := metric.Between(signal.Kind, samples.At(span.From), samples.At(span.To)); !math.IsNaN(figure) {
			return figure
		}
		return 0
	}
}

// database is the best measure there is of the database's load, with its name. It may be nil.
func (t *timeline) database() (series, string) {
	if demand := t.signal(metric.DBDemand.Name); demand != nil {
		return demand, metric.DBDemand.Name
	}
	return t.signal(metric.DBQPS.Name), metric.DBQPS.Name
}

func readKeys(h results.HotKeys) []results.KeyCount { return h.Reads }
func missedKeys(h results.HotKeys) []results.KeyCount {
	return slices.Concat(h.Misses, h.Failures)
}

// endedIn is the second in which most of the reads ended.
func endedIn(hot *results.HotKeys) int { return secondOf((hot.Span.From + hot.Span.To) / 2) }

// indexes run from first up to, but not including, end.
type indexes struct{ first, end int32 }

// indexHotKeys says by second where its hot keys are in the recording, since those of many workers are in no order.
// Those from before the load go with its first second, and those from after it with its last.
func (t *timeline) indexHotKeys() []indexes {
	bySecond, next := make([]indexes, t.length+1), int32(0)
	for hot := range t.HotKeyList().All() {
		at := &bySecond[min(max(endedIn(hot), 0), t.length)]
		if at.end == 0 {
			at.first = next
		}
		next++
		at.end = next
	}
	return bySecond
}

// keyCounts are lower bounds, among the reads that ended in w.
func (t *timeline) keyCounts(w seconds, list func(results.HotKeys) []results.KeyCount) iter.Seq2[string, int64] {
	around, bySecond := indexes{first: math.MaxInt32}, t.hotKeysOf()
	for second := min(max(w.from, 0), t.length); second <= min(max(w.to-1, 0), t.length); second++ {
		if at := bySecond[second]; at.end > 0 {
			around = indexes{min(around.first, at.first), max(around.end, at.end)}
		}
	}
	return metric.KeyTotals(t.HotKeyList().Slice(int(min(around.first, around.end)), int(around.end)), func(hot results.HotKeys) []results.KeyCount {
		if second := endedIn(&hot); second < w.from || second >= w.to {
			return nil
		}
		return list(hot)
	})
}

// keyCount is keyCounts for one key.
func (t *timeline) keyCount(w seconds, list func(results.HotKeys) []results.KeyCount, key string) float64 {
	_, count := commonest(t.keyCounts(w, func(hot results.HotKeys) []results.KeyCount {
		return slices.DeleteFunc(slices.Clone(list(hot)), func(k results.KeyCount) bool { return k.Key != key })
	}))
	return count
}

func commonest(counts iter.Seq2[string, int64]) (key string, count float64) {
	for k, whole := range counts {
		n := float64(whole)
		if cmp.Or(cmp.Compare(n, count), cmp.Compare(key, k)) > 0 {
			key, count = k, n
		}
	}
	return key, count
}

// Fault is a chaos step that was seen to take effect.
type Fault struct {
	Name, Type string
	// Acted runs from its injection to its recovery, as measured.
	Acted results.Span

	evicts bool
	lag    time.Duration
}

const (
	// anyEffect chooses all faults, whatever they do.
	anyEffect        fault.Effect = 0
	holdsReplicaBack              = fault.DelaysReplica | fault.StopsReplica
)

func (f Fault) has(effects fault.Effect) bool { return fault.Has(f.Type, effects) }

// faults returns those with any of the effects, the latest first.
func (t *timeline) faults(effects fault.Effect) []Fault {
	var found []Fault
	for _, step := range slices.Backward(t.Steps) {
		planned, known := t.Plan.Step(step.Name)
		if !known || !step.Confirmed || effects != anyEffect && !fault.Has(planned.Type, effects) {
			continue
		}
		f := Fault{planned.Name, planned.Type, results.Span{From: step.Began, To: t.Plan.Duration}, planned.Evicts, planned.Lag}
		switch {
		case f.has(fault.RemovesEntriesOnce):
			f.Acted.To = max(step.ConfirmedAt, step.Began+1)
		case planned.Settings != "" && planned.Span.From == planned.Span.To && !planned.Evicts:
			f.Acted.To = t.settingsEnd(step)
		case step.EndedEarlyAt != 0:
			f.Acted.To = max(step.EndedEarlyAt, step.Began+1)
		case step.Undone:
			f.Acted.To = max(step.UndoneAt, step.RecoveredAt, step.Began+1)
		}
		found = append(found, f)
	}
	return found
}

// disturbed reports whether a fault that can cost hits was in force in w. Those with an ignored effect do not count.
func (t *timeline) disturbed(w seconds, ignored fault.Effect) bool {
	return slices.ContainsFunc(t.faults(anyEffect), func(f Fault) bool { return !f.has(holdsReplicaBack|ignored) && overlap(f.Acted, w.span()) })
}

// marksHits reports whether any route tells a hit from a miss.
func (t *timeline) marksHits() bool { return slices.Contains(t.reportsHits, true) }
