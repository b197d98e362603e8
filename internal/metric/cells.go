package metric

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/paged"
	"github.com/cachedrill/cachedrill/results"
)

// Cells are some of a run's, in order of time.
type Cells = results.List[results.Cell]

// CellsOf wraps a slice.
func CellsOf(cells []results.Cell) Cells { return (&results.Recording{Cells: cells}).CellList() }

// CellsIn returns the cells whose tick starts within span.
func CellsIn(cells Cells, span results.Span) Cells { return cells.Between(span.From, span.To) }

// Total adds up the cells of all workloads.
func Total(cells Cells) (sum results.Counts) {
	for cell := range cells.All() {
		sum.Add(cell.Counts)
	}
	return sum
}

// LastTickEnd is the end of the last tick in which a request was due, or 0.
func LastTickEnd(rec *results.Recording) time.Duration {
	cells := rec.CellList()
	if cells.Len() == 0 {
		return 0
	}
	return cells.Item(cells.Len()-1).At + rec.Plan.Tick
}

// Grouping says which workloads' cells go into a list. Those with the same group number are added up.
type Grouping func(workload int) (group int, wanted bool)

// Merger makes several shorter lists from a run's cells in one pass, so that readers who
// need only sums do not each go through all workloads. A sum has the Workload of its last cell.
type Merger struct {
	groupings []Grouping
	lists     []*paged.Builder[results.Cell]
	groups    map[groupID]*group
	groupsOf  map[int][]*group

	// cells all have the same time, and filled are the groups that they are in.
	cells                 []results.Cell
	filled                []*group
	sum                   results.Cell
	latency, service, lag results.Distribution
}

type groupID struct{ list, number int }

type group struct {
	list *paged.Builder[results.Cell]
	// members are indexes into Merger.cells.
	members []int
}

// NewMerger makes a list for each grouping, and keeps them where the run's cells are.
func NewMerger(run Cells, groupings []Grouping) *Merger {
	m := &Merger{groupings: groupings, groups: map[groupID]*group{}, groupsOf: map[int][]*group{}}
	for range groupings {
		m.lists = append(m.lists, paged.Like(run))
	}
	return m
}

// Add takes in the next cell, in order of time. Only cells with the same At are added up.
func (m *Merger) Add(cell *results.Cell) {
	if len(m.cells) > 0 && m.cells[0].At != cell.At {
		m.flush()
	}
	for _, g := range m.groupsFor(cell.Workload) {
		if len(g.members) == 0 {
			m.filled = append(m.filled, g)
		}
		g.members = append(g.members, len(m.cells))
	}
	m.cells = append(m.cells, *cell)
}

func (m *Merger) groupsFor(workload int) []*group {
	groups, known := m.groupsOf[workload]
	if known {
		return groups
	}
	for list, grouping := range m.groupings {
		number, wanted := grouping(workload)
		if !wanted {
			continue
		}
		id := groupID{list, number}
		if m.groups[id] == nil {
			m.groups[id] = &group{list: m.lists[list]}
		}
		groups = append(groups, m.groups[id])
	}
	m.groupsOf[workload] = groups
	return groups
}

func (m *Merger) flush() {
	slices.SortFunc(m.filled, func(a, b *group) int { return a.members[len(a.members)-1] - b.members[len(b.members)-1] })
	for _, g := range m.filled {
		g.list.Add(m.sumOf(g.members))
		g.members = g.members[:0]
	}
	m.cells, m.filled = m.cells[:0], m.filled[:0]
}

func (m *Merger) sumOf(members []int) *results.Cell {
	last := &m.cells[members[len(members)-1]]
	if len(members) == 1 {
		return last
	}
	m.sum = results.Cell{At: last.At, Workload: last.Workload}
	for _, i := range members {
		cell := &m.cells[i]
		m.sum.Add(cell.Counts)
		m.latency.Add(cell.Latency)
		m.service.Add(cell.Service)
		m.lag.Add(cell.Lag)
	}
	m.sum.Latency, m.sum.Service, m.sum.Lag = drain(&m.latency), drain(&m.service), drain(&m.lag)
	return &m.sum
}

func drain(d *results.Distribution) results.Histogram {
	packed := d.Histogram()
	packed.Max = d.Max()
	d.Reset()
	return packed
}

// Lists returns one for each grouping.
func (m *Merger) Lists() []Cells {
	m.flush()
	lists := make([]Cells, len(m.lists))
	for i, list := range m.lists {
		lists[i] = list.List()
	}
	return lists
}
