package assertions

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"sort"
	"time"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// scope is a set of times: disjoint pieces in order, none empty and no two touching.
type scope []results.Span

// episode is when a chaos step or a workload took place.
type episode struct {
	// span is what "during" and "except" mean.
	span results.Span
	// over is what "after" means.
	over time.Duration
}

// timeline finds the episodes of a name, one for each repetition, in order. A step that never began has none.
type timeline func(name string) []episode

func plannedTimeline(plan results.Plan) timeline {
	return func(name string) (episodes []episode) {
		for _, step := range plan.StepsOf(name) {
			episodes = append(episodes, episode{step.Span, max(step.Span.From, step.Span.To)})
		}
		w, isWorkload := find(plan.Workloads, func(w results.Workload) bool { return w.Name == name })
		if len(episodes) > 0 || !isWorkload {
			return episodes
		}
		for _, span := range w.Spans() {
			episodes = append(episodes, episode{span, span.To})
		}
		return episodes
	}
}

// measuredTimeline gives the times that chaos steps really took. A step's span runs from injection
// to confirmed recovery, and so to the end of the run if it never recovered. "After" counts from
// its undo, because recovery is part of what "within" limits.
//
// A request belongs to the tick in which it was due, and a tick cannot be split, so a span takes
// every tick that it overlaps: with ticks of 100ms, 5.03s to 7.01s becomes 5s to 7.1s. So "during"
// and "except" share out the run exactly, and nothing of a fault leaks into "except".
func measuredTimeline(rec *results.Recording) timeline {
	plan := rec.Plan
	return func(name string) (episodes []episode) {
		steps := plan.StepsOf(name)
		if len(steps) == 0 {
			episodes = plannedTimeline(plan)(name)
		}
		for _, planned := range steps {
			step, began := recordedStep(rec, planned.Name)
			if !began {
				continue
			}
			e := episode{results.Span{From: step.Began, To: plan.Duration}, plan.Duration}
			if step.Undone {
				e.over = step.UndoneAt
			}
			if step.Recovered {
				e.span.To = step.RecoveredAt
			}
			episodes = append(episodes, e)
		}
		for i, e := range episodes {
			episodes[i].span = results.Span{From: e.span.From.Truncate(plan.Tick), To: roundUp(e.span.To, plan.Tick)}
		}
		return episodes
	}
}

func recordedStep(rec *results.Recording, name string) (results.Step, bool) {
	return find(rec.Steps, func(s results.Step) bool { return s.Name == name })
}

func roundUp(d, tick time.Duration) time.Duration { return (d + tick - 1).Truncate(tick) }

// plannedScope is the scope if every step keeps its time and recovers at once.
func (a Assertion) plannedScope(plan results.Plan) scope {
	return a.scopeIn(plannedTimeline(plan), plan.Duration, 1)
}

// scopeIn returns the whole ticks, before end, that all the assertion's time scopes select.
func (a Assertion) scopeIn(episodes timeline, end, tick time.Duration) scope {
	whole := results.Span{From: a.From, To: end}
	if a.To != nil && *a.To < end {
		whole.To = a.To.Truncate(tick)
	}
	whole.From = roundUp(whole.From, tick)
	selected := union([]results.Span{whole})
	if a.After != "" {
		// After a repetition is until the next begins.
		var gaps []results.Span
		for i, e := range episodes(a.After) {
			if i > 0 {
				gaps[i-1].To = e.span.From
			}
			gaps = append(gaps, results.Span{From: roundUp(e.over+a.Within, tick), To: end})
		}
		selected = selected.and(union(gaps))
	}
	spansOf := func(names []string) scope {
		var spans []results.Span
		for _, name := range names {
			for _, e := range episodes(name) {
				spans = append(spans, e.span)
			}
		}
		return union(spans)
	}
	if len(a.During) > 0 {
		selected = selected.and(spansOf(a.During))
	}
	return selected.and(spansOf(a.Except).gapsIn(whole))
}

// and returns the times that are in both scopes.
func (s scope) and(other scope) scope {
	var both []results.Span
	for len(s) > 0 && len(other) > 0 {
		both = append(both, results.Span{From: max(s[0].From, other[0].From), To: min(s[0].To, other[0].To)})
		if s[0].To < other[0].To {
			s = s[1:]
		} else {
			other = other[1:]
		}
	}
	return union(both)
}

// gapsIn returns the times of whole that are not in the scope.
func (s scope) gapsIn(whole results.Span) scope {
	var gaps []results.Span
	for _, piece := range s {
		gaps = append(gaps, results.Span{From: whole.From, To: min(piece.From, whole.To)})
		whole.From = max(whole.From, piece.To)
	}
	return union(append(gaps, whole))
}

func union(spans []results.Span) scope {
	slices.SortFunc(spans, func(a, b results.Span) int { return cmp.Compare(a.From, b.From) })
	var joined scope
	for _, span := range spans {
		switch last := len(joined) - 1; {
		case length(span) <= 0:
		case last >= 0 && span.From <= joined[last].To:
			joined[last].To = max(joined[last].To, span.To)
		default:
			joined = append(joined, span)
		}
	}
	return joined
}

func (s scope) contains(at time.Duration) bool {
	next := sort.Search(len(s), func(i int) bool { return at < s[i].To })
	return next < len(s) && s[next].From <= at
}

// pieceAround returns the piece of the scope in which a part of it starts.
func (s scope) pieceAround(part results.Span) results.Span {
	piece, _ := find(s, func(p results.Span) bool { return part.From < p.To })
	return piece
}

// extent runs from the first moment to the last, holes and all.
func (s scope) extent() results.Span { return results.Span{From: s[0].From, To: s[len(s)-1].To} }

func (s scope) length() (total time.Duration) {
	for _, piece := range s {
		total += length(piece)
	}
	return total
}

func length(span results.Span) time.Duration { return span.To - span.From }

// intervals yields the parts of the scope in each of which the bound must hold. They are laid from
// the start of each piece, and a remainder joins the last one: 0s to 2.5s, every 1s, gives 0s to 1s
// and 1s to 2.5s. Without a width, the only part is the whole scope.
func (s scope) intervals(width time.Duration) iter.Seq[scope] {
	return func(yield func(scope) bool) {
		if width <= 0 {
			if len(s) > 0 {
				yield(s)
			}
			return
		}
		for _, piece := range s {
			for from := piece.From; from < piece.To; {
				to := from + width
				if piece.To-to < width {
					to = piece.To
				}
				if !yield(scope{{From: from, To: to}}) {
					return
				}
				from = to
			}
		}
	}
}

// cellsIn yields the cells whose tick starts within the scope.
func (s scope) cellsIn(cells metric.Cells) iter.Seq[*results.Cell] {
	return func(yield func(*results.Cell) bool) {
		for _, piece := range s {
			for cell := range metric.CellsIn(cells, piece).All() {
				if !yield(cell) {
					return
				}
			}
		}
	}
}

// key is the same for equal scopes.
func (s scope) key() string { return fmt.Sprint([]results.Span(s)) }

func find[T any](items []T, matches func(T) bool) (found T, ok bool) {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return items[i], true
	}
	return found, false
}
