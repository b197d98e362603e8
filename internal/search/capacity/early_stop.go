package capacity

import (
	"cmp"
	"io"
	"math"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/paged"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/live"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// EarlyStop tells when a simulated trial can no longer pass. An overload is the slowest thing to simulate, and the rest of it shows nothing new.
//
// A bound that is broken so far may yet hold: 5 errors in the first 100 requests are 0.5% of a run of 1,000.
// So a trial has failed only once its bad requests are too many even for all the requests that may still come.
type EarlyStop struct {
	Profile *profile.Profile
	Plan    results.Plan

	// suspectUntil follows the last second that looked bad by long enough for its interval to be complete.
	suspectUntil time.Duration
	// cells counts all so far, and requests those since the recording was last judged.
	cells, requests int64
}

// Failed takes in the trial's next second. recorded is its recording so far.
func (e *EarlyStop) Failed(second live.Second, recorded io.Reader) bool {
	// Reading a cell back costs as much as simulating ten requests.
	const requestsPerCell = 40
	e.cells, e.requests = e.cells+int64(len(second.Cells)), e.requests+metric.Total(metric.CellsOf(second.Cells)).Due
	for _, a := range e.Profile.Assertions {
		if e.looksBroken(a, second) {
			e.suspectUntil = max(e.suspectUntil, second.At+2*a.Every+3*time.Second)
		}
	}
	if second.At > e.suspectUntil || second.At >= e.Plan.Duration || e.requests < requestsPerCell*e.cells {
		return false
	}
	e.requests = 0
	rec, err := results.Stream(recorded)
	if err != nil {
		return false // the trial goes on, and reading it at its end reports this
	}
	return slices.ContainsFunc(assertions.Judge(rec, e.Profile.Assertions).Results, func(r assertions.Result) bool {
		return r.Verdict == assertions.Fail && r.When != nil && e.isFinal(r, rec, second.At)
	})
}

func (e *EarlyStop) resolve(a assertions.Assertion) (*metric.Metric, metric.Selection) {
	filter := metric.Filter{Workload: a.Workload, Read: a.Read}
	m, err := metric.Resolve(e.Plan, a.Metric, filter)
	if err != nil || m.Source != metric.Requests {
		return m, metric.Selection{}
	}
	return m, m.Select(e.Plan, filter)
}

// looksBroken is a cheap sign that the recording is worth judging. It knows nothing of scopes.
func (e *EarlyStop) looksBroken(a assertions.Assertion, second live.Second) bool {
	value := math.NaN()
	switch m, selected := e.resolve(a); {
	case m == nil:
	case m.Source == metric.Samples:
		value = second.Signals[a.Metric]
	case m == metric.Latency:
		value = selected.Latency(metric.CellsOf(second.Cells), a.Percentile)
	case m.Count != nil:
		value = selected.Value(metric.CellsOf(second.Cells), time.Second)
	}
	return a.Max != nil && value > a.Max.Value || a.Min != nil && value < a.Min.Value
}

// isFinal reports whether nothing that happens after now can mend a broken bound.
func (e *EarlyStop) isFinal(r assertions.Result, rec *results.Recording, now time.Duration) bool {
	a := r.Assertion
	seen, whole := r.Scope, results.Span{From: a.From, To: *cmp.Or(a.To, &e.Plan.Duration)}
	byInterval := a.Every > 0 || a.After != ""
	if byInterval {
		// What is left at the end of a scope joins the last interval, which may so be up to twice as long.
		width := cmp.Or(a.Every, time.Second)
		seen, whole = []results.Span{*r.When}, results.Span{From: r.When.From, To: r.When.From + 2*width}
		if slices.ContainsFunc(r.Scope, func(piece results.Span) bool { return piece.From <= whole.From && whole.To <= min(piece.To, now) }) {
			whole.To = r.When.To
		}
	}
	m, selected := e.resolve(a)
	switch {
	case m.Source == metric.Samples:
		return byInterval && whole.To == r.When.To
	case m != metric.Latency && (m.Count == nil || r.Unit != assertions.Ratio):
		return false
	}
	kept := paged.Like(rec.CellList())
	for _, piece := range seen {
		for cell := range metric.CellsIn(rec.CellList(), piece).All() {
			kept.Add(cell)
		}
	}
	cells := kept.List()
	most := e.mostRequests(selected, whole)
	if m == metric.Latency {
		var slow int64
		for cell := range cells.All() {
			if selected.Has(cell.Workload) {
				slow += cell.Latency.Over(time.Duration(a.Max.Value*float64(time.Second))) + metric.Unanswered(cell.Counts)
			}
		}
		return float64(slow) > (1-a.Percentile/100)*most
	}
	count, of := selected.Fraction(cells, whole.To-whole.From)
	return a.Max != nil && count > a.Max.Value*most || a.Min != nil && of-count > (1-a.Min.Value)*most
}

// mostRequests is six standard deviations above the number that is planned for the span. It is NaN, which no count exceeds, if that is not known.
func (e *EarlyStop) mostRequests(selected metric.Selection, span results.Span) (most float64) {
	p := e.Profile
	for i, planned := range e.Plan.Workloads {
		at := slices.IndexFunc(p.Workloads, func(w workloads.Workload) bool { return planned.Within(w.Name) })
		switch {
		case !selected.Has(i):
		case at < 0, planned.ClosedLoop, p.Workloads[at].Type == workloads.Replay:
			return math.NaN()
		default:
			most += p.Workloads[at].Expected(p.Catalog(), p.Duration, p.Scale(), span.From, span.To)
		}
	}
	return most + 6*math.Sqrt(most)
}
