package assertions

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/paged"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// backlogs has the metric.Backlog of each tick in which requests were due, in order of time.
// It is empty unless the plan is strict.
type backlogs struct {
	tick  time.Duration
	ticks paged.List[tickBacklog]
}

type tickBacklog struct {
	at time.Duration
	metric.Backlog
}

var backlogCodec = &paged.Codec[tickBacklog]{
	Time: func(t *tickBacklog) time.Duration { return t.at },
	Fields: func(c *paged.Coder, t *tickBacklog) {
		paged.Int(c, &t.at)
		paged.Int(c, &t.ClearAt)
	},
}

func newBacklogs(plan *results.Plan, cells metric.Cells) backlogs {
	if !plan.Strict || cells.Len() == 0 {
		return backlogs{tick: plan.Tick}
	}
	ticks := paged.NewBuilder(paged.StoreOf(cells), backlogCodec)
	current := tickBacklog{at: cells.Item(0).At}
	for cell := range cells.All() {
		if cell.At != current.at {
			ticks.Add(&current)
			current.at = cell.At
		}
		current.Add(plan, cell)
	}
	ticks.Add(&current)
	return backlogs{plan.Tick, ticks.List()}
}

// at is the most load, in time, that was due before a moment and that the target may still have
// had to serve then only because the generator sent it late.
func (b backlogs) at(moment time.Duration) time.Duration {
	next := b.ticks.FirstFrom(moment + 1)
	if next == 0 {
		return 0
	}
	last := b.ticks.Item(next - 1)
	return last.At(max(moment, last.at+b.tick))
}

// bunched reports whether the target may have been under more load than was planned at a moment, by enough to move a gauge.
func (b backlogs) bunched(moment time.Duration) bool { return b.at(moment) > metric.NoticeableBacklog }

// bunchedIn is bunched for any moment of a span.
func (b backlogs) bunchedIn(span results.Span) bool {
	for at := span.From; at < span.To && b.ticks.Len() > 0; at += b.tick {
		if b.bunched(at) {
			return true
		}
	}
	return b.bunched(span.To)
}

// behindBacklog counts an interval's requests whose service took over bound, but perhaps only in a queue that the generator left.
func (t *evaluation) behindBacklog(interval scope, bound time.Duration) (count int64) {
	for cell := range t.cells(interval) {
		if cell.Service.Max <= bound {
			continue
		}
		backlog := t.backlogs.at(cell.At)
		if backlog > 0 {
			count += cell.Service.Over(bound) - cell.Service.Over(bound+backlog)
		}
	}
	return count
}

// ordinaryLag is how late a busy machine often makes a request.
const ordinaryLag = 20 * time.Millisecond

// lateness is the most that the generator added to the time of one of a cell's requests, or less.
func lateness(cell *results.Cell) time.Duration {
	if cell.Causes[results.CauseBehind]+cell.Causes[results.CauseStoodStill] > 0 {
		return math.MaxInt64
	}
	return max(cell.Lag.Max, cell.Latency.Max-cell.Service.Max)
}

// latestTicks returns the ticks that may be discarded: those in which the generator was latest, up to 1% of
// the scope. They are chosen by its lateness alone, and never by how the target did in them.
func (t *evaluation) latestTicks() scope {
	type lateTick struct{ at, by time.Duration }
	tick := t.rec.Plan.Tick
	var late []lateTick
	most := int(t.scope.length() / 100 / tick)
	keepLatest := func() {
		slices.SortStableFunc(late, func(a, b lateTick) int { return cmp.Compare(b.by, a.by) })
		late = late[:min(len(late), most)]
	}
	for cell := range t.load.unmerged(t.scope) {
		by, last := lateness(cell), len(late)-1
		switch {
		case by <= ordinaryLag:
		case last >= 0 && late[last].at == cell.At:
			late[last].by = max(late[last].by, by)
		default:
			if len(late) > 2*most {
				keepLatest()
			}
			late = append(late, lateTick{cell.At, by})
		}
	}
	keepLatest()
	var spans []results.Span
	for _, l := range late {
		spans = append(spans, results.Span{From: l.at, To: l.at + tick})
	}
	return union(spans)
}

// withoutLatestTicks returns an evaluation that starts afresh without those ticks' requests, or nil if there are none to discard.
func (t *evaluation) withoutLatestTicks() *evaluation {
	if !t.rec.Plan.Strict || t.def.Source != metric.Requests {
		return nil
	}
	late := remembered(t.load.latestTicks, t.scope.key(), t.latestTicks)
	if len(late) == 0 {
		return nil
	}
	return &evaluation{
		Assertion: t.Assertion, def: t.def, rec: t.rec, load: t.load.without(late), signals: t.signals, scope: t.scope, selected: t.selected,
		clockError: t.clockError, backlogs: t.backlogs, verdicts: map[Verdict]int{}, discarded: late,
	}
}

// discardsInterval sets aside a signal's interval that the generator's lag left undecided, while those make up at most 1% of the scope.
func (t *evaluation) discardsInterval(f finding) bool {
	if f.verdict != Inconclusive || t.def.Source != metric.Samples || t.width() == 0 {
		return false
	}
	interval := results.Span{From: f.when.From, To: max(f.when.To, f.when.From+t.width())}
	if overOnePercent(int64(t.discarded.length()+length(interval)), int64(t.scope.length())) || !t.backlogs.bunchedIn(f.when) {
		return false
	}
	t.discarded = append(t.discarded, interval)
	return true
}

// lateEventDoubt says why chaos steps or writes were too late for the scope's bound to pass, or is empty.
//
// In a strict run the steps may be late by up to 1% of the scope in all, and up to 1% of each workload's
// writes may be late. A write that was due while a step was overdue counts as late, since it missed that step.
func lateEventDoubt(rec *results.Recording, s scope) string {
	var overdue []results.Span
	var lag time.Duration
	for _, step := range rec.Steps {
		if step.Lag <= maxEventLag || !s.contains(step.Began) && !s.contains(step.Began-step.Lag) {
			continue
		}
		overdue, lag = append(overdue, results.Span{From: step.Began - step.Lag, To: step.Began}), lag+step.Lag
		if !rec.Plan.Strict || lag > s.length()/100 {
			return fmt.Sprintf("the generator was %s late for chaos step %s", units.Duration(step.Lag), metric.Quote(step.Name))
		}
	}
	stepOverdue, all, late := union(overdue), map[int]int64{}, map[int]int64{}
	var lateWrites []*results.Write
	for i := range rec.Writes {
		w := &rec.Writes[i]
		if !s.contains(w.Due) && !s.contains(w.Sent) {
			continue
		}
		all[w.Workload]++
		if w.Lag > maxEventLag || stepOverdue.contains(w.Due) {
			late[w.Workload]++
			lateWrites = append(lateWrites, w)
		}
	}
	for _, w := range lateWrites {
		switch {
		case rec.Plan.Strict && !overOnePercent(late[w.Workload], all[w.Workload]):
		case w.Lag > maxEventLag:
			return fmt.Sprintf("the generator was %s late for a write to %s", units.Duration(w.Lag), metric.Quote(w.Key))
		default:
			return "the generator was late for a chaos step that was to come before a write to " + metric.Quote(w.Key)
		}
	}
	return ""
}
