package assertions

import (
	"cmp"
	"iter"
	"slices"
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

// timeline finds an episode by name. A step that never began has none.
type timeline func(name string) (episode, bool)

func plannedTimeline(plan results.Plan) timeline {
	return func(name string) (episode, bool) {
		if step, ok := plan.Step(name); ok {
			return episode{step.Span, max(step.Span.From, step.Span.To)}, true
		}
		w, ok := find(plan.Workloads, func(w results.Workload) bool { return w.Name == name })
		return episode{w.Span, w.Span.To}, ok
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
	return func(name string) (episode, bool) {
		e, ok := plannedTimeline(plan)(name)
		if _, isStep := plan.Step(name); isStep {
			var step results.Step
			step, ok = recordedStep(rec, name)
			e = episode{results.Span{From: step.Began, To: plan.Duration}, plan.Duration}
			if step.Undone {
				e.over = step.UndoneAt
			}
			if step.Recovered {
				e.span.To = step.RecoveredAt
			}
		}
		e.span = results.Span{From: e.span.From.Truncate(plan.Tick), To: roundUp(e.span.To, plan.Tick)}
		return e, ok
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
	if a.After != "" {
		e, ok := episodes(a.After)
		if !ok {
			return nil
		}
		whole.From = max(whole.From, e.over+a.Within)
	}
	whole.From = roundUp(whole.From, tick)

	pieces := []results.Span{whole}
	if len(a.During) > 0 {
		pieces = nil
		for _, name := range a.During {
			if e, ok := episodes(name); ok {
				pieces = append(pieces, results.Span{From: max(e.span.From, whole.From), To: min(e.span.To, whole.To)})
			}
		}
	}
	selected := union(pieces)
	for _, name := range a.Except {
		if e, ok := episodes(name); ok {
			selected = selected.without(e.span)
		}
	}
	return selected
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

func (s scope) without(hole results.Span) scope {
	var rest []results.Span
	for _, piece := range s {
		rest = append(rest,
			results.Span{From: piece.From, To: min(piece.To, hole.From)},
			results.Span{From: max(piece.From, hole.To), To: piece.To})
	}
	return union(rest)
}

func (s scope) contains(at time.Duration) bool {
	return slices.ContainsFunc(s, func(piece results.Span) bool { return piece.From <= at && at < piece.To })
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
func (s scope) cellsIn(rec *results.Recording) iter.Seq[*results.Cell] {
	return func(yield func(*results.Cell) bool) {
		for _, piece := range s {
			cells := metric.CellsIn(rec.Cells, piece)
			for i := range cells {
				if !yield(&cells[i]) {
					return
				}
			}
		}
	}
}

// total adds up all workloads within the scope.
func (s scope) total(rec *results.Recording) (sum results.Counts) {
	for cell := range s.cellsIn(rec) {
		sum.Add(cell.Counts)
	}
	return sum
}

func find[T any](items []T, matches func(T) bool) (found T, ok bool) {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return items[i], true
	}
	return found, false
}
