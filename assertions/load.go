package assertions

import (
	"iter"
	"math"
	"slices"
	"sort"
	"time"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// mergedLoad is a recording's cells, added up tick by tick for each set of workloads that an assertion selects.
// That takes one pass, after which an assertion's work does not grow with the number of workloads.
type mergedLoad struct {
	rec *results.Recording
	// absences are set if the reads that absent workers owed count as lost.
	absences []results.Span
	// all has every workload, with reads and writes apart.
	all         metric.Cells
	bySelection map[string]metric.Cells
	longestLag  time.Duration

	// These take a pass over the unmerged cells, and are kept by the key of the scope that they are about.
	latestTicks map[string]scope
	misses      map[string]databaseMisses
	wholeRuns   map[string]*wholeRun
}

// kind is all that the rules ask about the workload of a merged cell.
type kind struct {
	route                    string
	writes, absent, personas bool
}

func mergeLoad(rec *results.Recording, absences []results.Span, selections []metric.Selection) *mergedLoad {
	m := &mergedLoad{
		rec: rec, absences: absences, bySelection: map[string]metric.Cells{},
		latestTicks: map[string]scope{}, misses: map[string]databaseMisses{}, wholeRuns: map[string]*wholeRun{},
	}
	workloads, kinds := rec.Plan.Workloads, map[kind]int{}
	groupings := []metric.Grouping{func(workload int) (int, bool) {
		switch {
		case workload < 0 || workload >= len(workloads):
			return 0, true
		case workloads[workload].Writes:
			return 1, true
		}
		return 2, true
	}}
	places := map[string]int{}
	for _, selected := range selections {
		remembered(places, selected.Key(), func() int {
			groupings = append(groupings, func(workload int) (int, bool) {
				if !selected.Has(workload) {
					return 0, false
				}
				w := &workloads[workload]
				return remembered(kinds, kind{w.Route, w.Writes, w.Absent, len(w.Personas) > 0}, func() int { return len(kinds) }), true
			})
			return len(groupings) - 1
		})
	}
	merger := metric.NewMerger(rec.CellList(), groupings)
	for cell := range (load{mergedLoad: m}).unmerged(always) {
		merger.Add(cell)
		m.longestLag = max(m.longestLag, cell.Lag.Max)
	}
	lists := merger.Lists()
	m.all = lists[0]
	for key, place := range places {
		m.bySelection[key] = lists[place]
	}
	return m
}

var always = scope{{From: math.MinInt64, To: math.MaxInt64}}

// remembered works a value out only the first time that its key is asked for.
func remembered[K comparable, V any](known map[K]V, key K, workOut func() V) V {
	value, found := known[key]
	if !found {
		value = workOut()
		known[key] = value
	}
	return value
}

// load is a mergedLoad as one assertion sees it.
type load struct {
	*mergedLoad
	selected metric.Cells
	// discarded are the ticks whose requests do not count.
	discarded    scope
	discardedKey string
}

func (m *mergedLoad) of(selected metric.Selection) load {
	return load{mergedLoad: m, selected: m.bySelection[selected.Key()]}
}

func (l load) without(ticks scope) load {
	l.discarded, l.discardedKey = ticks, ticks.key()
	return l
}

// kept is a scope without the discarded ticks.
func (l load) kept(s scope) scope {
	if len(l.discarded) == 0 {
		return s
	}
	var kept scope
	for _, piece := range s {
		near := l.discarded[sort.Search(len(l.discarded), func(i int) bool { return piece.From < l.discarded[i].To }):]
		for ; len(near) > 0 && near[0].From < piece.To; near = near[1:] {
			kept, piece.From = append(kept, results.Span{From: piece.From, To: near[0].From}), near[0].To
		}
		kept = append(kept, piece)
	}
	return slices.DeleteFunc(kept, func(piece results.Span) bool { return piece.From >= piece.To })
}

// merged yields the cells of all, or of selected, within a scope.
func (l load) merged(cells metric.Cells, s scope) iter.Seq[*results.Cell] {
	return l.kept(s).cellsIn(cells)
}

// unmerged yields each workload's own cells within a scope, for the rules that sums would change.
func (l load) unmerged(s scope) iter.Seq[*results.Cell] {
	cells := l.kept(s).cellsIn(l.rec.CellList())
	if len(l.absences) == 0 {
		return cells
	}
	return func(yield func(*results.Cell) bool) {
		var owed results.Cell
		for cell := range cells {
			owed = withAbsentReads(&l.rec.Plan, l.absences, *cell)
			if !yield(&owed) {
				return
			}
		}
	}
}

// total adds up all workloads within a scope.
func (l load) total(s scope) (sum results.Counts) {
	for cell := range l.merged(l.all, s) {
		sum.Add(cell.Counts)
	}
	return sum
}

// wholeRun is what each workload did from start to end. Its lists follow Plan.Workloads.
type wholeRun struct {
	// totals have no histograms.
	totals []results.Cell
	// toldMiss is set if a reply said that it was a miss, and notOnlyHits if any expected reply was no hit.
	toldMiss, notOnlyHits []bool
	// reportedMisses counts the replies for existing keys that said they were neither hits nor degraded.
	reportedMisses int64
}

func (l load) byWorkload() *wholeRun {
	return remembered(l.wholeRuns, l.discardedKey, func() *wholeRun {
		count := len(l.rec.Plan.Workloads)
		whole := &wholeRun{totals: make([]results.Cell, count), toldMiss: make([]bool, count), notOnlyHits: make([]bool, count)}
		for i := range whole.totals {
			whole.totals[i].Workload = i
		}
		for cell := range l.unmerged(always) {
			i := cell.Workload
			if i < 0 || i >= count {
				continue
			}
			whole.totals[i].Add(cell.Counts)
			whole.toldMiss[i] = whole.toldMiss[i] || cell.HitField > cell.Hits+cell.Degraded+cell.NoValue
			whole.notOnlyHits[i] = whole.notOnlyHits[i] || cell.Hits < metric.Answered(cell.Counts)
			if !l.rec.Plan.Workloads[i].Absent {
				whole.reportedMisses += max(0, cell.HitField-cell.Hits-cell.Degraded)
			}
		}
		return whole
	})
}
