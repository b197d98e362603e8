// Package report puts a judged run into words: for a terminal, for programs and for CI servers.
//
// NewView works out everything that a report can say, once. Each format then only lays the View out.
package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/results"
)

// Run is a recording and the judgement on it.
type Run struct {
	Recording *results.Recording
	Judgement assertions.Judgement
	// Dir is where the run is saved, or empty if it is not.
	Dir string
	// AfterKill is set for a killed run of which it is known what was put back.
	AfterKill *AfterKill
	// Undoable is set if the run's journal has something left for undo to try.
	Undoable bool
}

// AfterKill is what became of a killed run's changes.
type AfterKill struct {
	// Undone names the chaos steps that were undone at some time after the recording ends.
	Undone     []string
	Restored   int
	Unrestored []results.Unrestored
	Restore    *results.Restore
	NotUndone  []results.Step
}

// View is what the reports say about a run. Text from outside is as it came, and each format escapes it.
type View struct {
	Run
	// Title names the profile, Setting says how it was run, and Tally sums up its bounds.
	Title, Setting, Tally string
	// End is the recording's last record, or a stand-in if the run was killed. Its At is how long the load ran.
	End results.End
	// Findings tell each cause once, with all the bounds that it broke.
	Findings []RunFinding
	// Bounds and Steps are in the profile's order.
	Bounds []Bound
	Steps  []Step
	// Incident has the figures of the incident that the run reproduces, if it was given one.
	Incident []IncidentLine
	// RetryCommand is empty unless something is left that undo could reach.
	RetryCommand string

	load   *load
	writes writeCounts
	// workers is empty for a run in one process.
	workers []worker
	usage   usage
}

// NewView reads a run. The run must not change afterwards.
func NewView(run Run) *View {
	rec := run.Recording
	v := &View{Run: run, Title: Title(rec.Plan.Profile, rec.Plan.Naive, rec.Plan.Simulated), End: run.end(), Steps: run.steps()}
	causes := diagnose.Explain(rec, run.Judgement)
	narrowed := diagnose.Narrow(rec, run.Judgement, causes)
	v.Setting, v.Tally, v.Bounds = v.setting(), v.tally(), run.bounds(causes, narrowed)
	v.Findings = run.findings(v.Bounds, causes, narrowed)
	v.load, v.writes = sumLoad(rec, v.End.At), countWrites(rec)
	v.Incident = incidentLines(rec)
	v.workers, v.usage = measureWorkers(rec)
	if run.Undoable && run.Dir != "" && v.NotUndone() {
		v.RetryCommand = UndoCommand(run.Dir, rec.Plan.Command)
	}
	return v
}

func (r Run) end() results.End {
	if r.Recording.End != nil {
		return *r.Recording.End
	}
	end := results.End{At: metric.LoadEnd(r.Recording), Stopped: "killed"}
	if after := r.AfterKill; after != nil {
		end.Restored, end.Unrestored, end.Restore, end.NotUndone = after.Restored, after.Unrestored, after.Restore, after.NotUndone
	}
	return end
}

// SimulatedNotice keeps a model's figures from being taken for measurements.
const SimulatedNotice = "These figures come from a model in virtual time. No real system was measured."

// Title marks the name of a run or a search as naive or simulated.
func Title(name string, naive, simulated bool) string {
	if naive {
		name += " (naive)"
	}
	if simulated {
		name += " (SIMULATED)"
	}
	return name
}

// setting says what was run against, for how long and with which seed.
func (v *View) setting() string {
	plan := v.Recording.Plan
	length := units.Duration(plan.Duration)
	if v.End.Stopped != "" {
		length = fmt.Sprintf("stopped at %s of %s (%s)", units.Moment(v.End.At), length, v.End.Stopped)
	}
	setting := join(" · ", plan.Target, length, fmt.Sprint("seed ", plan.Seed))
	if plan.Scale != 1 && plan.Scale != 0 {
		setting += fmt.Sprint(" · scale ", plan.Scale)
	}
	return join(" · ", setting, plan.Labels.String())
}

func (v *View) tally() string {
	all, failed, open := len(v.Judgement.Results), v.count(assertions.Fail), v.count(assertions.Inconclusive)
	switch {
	case v.Judgement.Aborted != "" && failed == 0:
		return "an abort rule was broken"
	case all == 0 && v.Judgement.Verdict == assertions.Pass:
		return "the load was delivered; with no assertions, nothing else was checked"
	case all == 0:
		return "there are no assertions, and the run itself is in doubt"
	case failed > 0:
		return join(", ", fmt.Sprintf("%d of %s broken", failed, units.Counted(all, "bound")), ifAny(open, "inconclusive"))
	case open > 0:
		return fmt.Sprintf("evidence is missing for %d of %s", open, units.Counted(all, "bound"))
	case v.Judgement.Verdict != assertions.Pass:
		return "no bound was broken, but the run itself is in doubt"
	}
	return fmt.Sprintf("%d of %s held", all, units.Counted(all, "bound"))
}

// count is the number of bounds with the given verdict.
func (v *View) count(verdict assertions.Verdict) (n int) {
	for _, result := range v.Judgement.Results {
		if result.Verdict == verdict {
			n++
		}
	}
	return n
}

// Bound is the verdict on one assertion.
type Bound struct {
	assertions.Result
	// Name, Worst and Time are the assertion, its worst value and when that was, in words.
	Name, Worst, Time string
	// Details are the result's evidence, and for a failure what the layers held in its worst stale window.
	Details      []string
	StaleWindows []StaleWindow
	// Cause is nil unless the bound was broken and the recording shows why.
	Cause *Cause
	// Unexplained is set if the bound was broken, has no Cause, and something is known all the same.
	Unexplained *Unexplained
	// Finding is the Number of the finding that tells of it, or 0 if it was not broken.
	Finding int

	// layers is the one of the Details that says what the layers held, if any does.
	layers string
}

// StaleWindow is a stale window with the probes of the cache and the database that were made during it.
type StaleWindow struct {
	assertions.StaleWindow
	probes []results.Look
}

func (r Run) bounds(causes []*diagnose.Cause, narrowed []*diagnose.Unexplained) []Bound {
	bounds := make([]Bound, len(r.Judgement.Results))
	for i, result := range r.Judgement.Results {
		b := Bound{
			Result: result, Name: result.Assertion.String(), Time: TimeSpan(result.When), Details: result.Evidence,
			Worst: Figure(result.Unit, result.Observed, result.AtLeast), Cause: wordCause(causes[i]), Unexplained: wordUnexplained(narrowed[i]),
			StaleWindows: each(result.Windows, func(w assertions.StaleWindow) StaleWindow {
				return StaleWindow{w, r.Recording.LooksAt(w.Key, w.Route, w.Stale)}
			}),
		}
		probed := slices.IndexFunc(b.StaleWindows, func(w StaleWindow) bool { return len(w.probes) > 0 })
		if probed >= 0 && b.Verdict == assertions.Fail {
			b.layers = wordProbe(b.StaleWindows[probed].probes[0])
			b.Details = append(slices.Clone(b.Evidence), b.layers)
		}
		bounds[i] = b
	}
	return bounds
}

// Why is the bound's reason. It does not repeat a doubt about the whole run, which is shown once above the bounds.
func (b Bound) Why() string {
	if b.RunInDoubt {
		return "the run itself is in doubt"
	}
	return b.Reason
}

// wordProbe says what the cache, the replica and the primary held.
func wordProbe(p results.Look) string {
	return fmt.Sprintf("layers of %q at %s: ", p.Key, units.Moment(p.At)) +
		join("; ", LayerWords("cache", p.Cache), LayerWords("replica", p.Replica), LayerWords("primary", p.Primary))
}

var holdingWords = map[results.Holding]string{
	results.HoldsOld: "has the OLD value", results.HoldsNew: "has the new value",
	results.HoldsOther: "has neither value", results.HoldsNothing: "has nothing", "": "could not be read",
}

// LayerWords says what the named layer held: "cache has the OLD value, with no TTL".
func LayerWords(name string, layer results.Layer) string {
	if layer == (results.Layer{}) {
		return ""
	}
	words := name + " " + holdingWords[layer.Holds]
	switch {
	case layer.Lasting:
		words += ", with no TTL"
	case layer.TTL > 0:
		words += ", with " + units.Duration(layer.TTL) + " of its TTL left"
	}
	return words
}

// Step is a planned chaos step and what became of it.
type Step struct {
	results.Step
	Type string
	// Verdict is Fail if the fault was not undone, and Pass only if it was also confirmed and recovered from.
	Verdict assertions.Verdict
	// Time is when the fault was in force, or else when it was meant to be. Outcome says how far it got, and how quickly.
	Time, Outcome string

	started bool
	// undoneLater is set if the undo came after a kill, at a time that is not known.
	undoneLater bool
}

func (r Run) steps() []Step {
	rec := r.Recording
	return each(rec.Plan.Steps, func(planned results.PlannedStep) Step {
		s := Step{Step: results.Step{Name: planned.Name}, Type: planned.Type, Verdict: assertions.Inconclusive}
		s.undoneLater = r.AfterKill != nil && slices.Contains(r.AfterKill.Undone, planned.Name)
		for _, recorded := range rec.Steps {
			if recorded.Name == planned.Name {
				s.Step, s.started = recorded, true
			}
		}
		switch {
		case s.leftBehind():
			s.Verdict = assertions.Fail
		case s.Confirmed && s.Recovered && s.EndedEarlyAt == 0:
			s.Verdict = assertions.Pass
		}
		s.Time, s.Outcome = s.time(planned.Span), s.outcome()
		if !s.started && rec.End == nil && rec.Plan.Workers > 0 {
			s.Outcome = "not on record" // the last records were lost with the leader, so it may have begun unseen
		}
		return s
	})
}

func (s Step) leftBehind() bool { return s.started && !s.Undone }

func (s Step) nameAndType() string { return s.Name + " (" + s.Type + ")" }

func (s Step) time(planned results.Span) string {
	switch {
	case !s.started:
		return TimeSpan(&planned)
	case !s.Undone, s.undoneLater:
		return "from " + units.Moment(s.Began)
	case planned.From == planned.To:
		return units.Moment(s.Began)
	}
	return TimeSpan(&results.Span{From: s.Began, To: cmp.Or(s.EndedEarlyAt, s.UndoneAt)})
}

func (s Step) outcome() string {
	if !s.started {
		return "never began"
	}
	confirmed := "not confirmed"
	if s.Confirmed {
		confirmed = "confirmed in " + units.Duration(s.ConfirmedAt-s.Began)
	}
	if s.EndedEarlyAt > 0 {
		confirmed += ", ended early at " + units.Moment(s.EndedEarlyAt)
	}
	switch {
	case !s.Undone:
		return confirmed + ", NOT UNDONE"
	case s.undoneLater:
		return confirmed + ", undone after the kill"
	case !s.Confirmed:
		return confirmed
	case !s.Recovered:
		return confirmed + ", recovery not confirmed"
	case s.RecoveredAt == s.ConfirmedAt:
		return confirmed
	}
	return confirmed + ", recovered in " + units.Duration(s.RecoveredAt-s.UndoneAt)
}

// Effect puts the asked figure beside the measured one.
func (s Step) Effect() string {
	return join("; ", prefixed("asked: ", s.Asked), prefixed("measured: ", s.Measured))
}

// Detail is the step's effect and its problem on one line.
func (s Step) Detail() string { return join("; ", s.Effect(), s.Problem) }

// Figure writes an observed value, which is nil if there was none.
func Figure(unit assertions.Unit, observed *float64, atLeast bool) string {
	switch {
	case observed == nil:
		return "no figure"
	case atLeast:
		return "at least " + unit.Format(*observed)
	}
	return unit.Format(*observed)
}

// TimeSpan writes a span as the verdict does: "7.03–13s". It is empty for nil.
func TimeSpan(span *results.Span) string {
	switch {
	case span == nil:
		return ""
	case units.Moment(span.From) == units.Moment(span.To):
		return units.Moment(span.From)
	}
	return strings.TrimSuffix(units.Moment(span.From), "s") + "–" + units.Moment(span.To)
}

// Sanitize spells out whatever could move the cursor, start a line or reorder the
// text around it. Keys, values and error messages all come from outside.
func Sanitize(text string) string {
	var out strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			out.WriteString(text[:size])
		} else {
			quoted := strconv.Quote(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return out.String()
}

// join joins the parts that are not empty.
func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return part == "" }), separator)
}

// prefixed keeps empty text empty.
func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}

// ifAny is empty for 0, and otherwise puts n before the words.
func ifAny[N int | int64](n N, words string) string {
	if n == 0 {
		return ""
	}
	return units.Count(n) + " " + words
}

func each[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}

// TrialBound is how one assertion fared in a trial of a capacity search. Pipelines read its fields in capacity.json.
type TrialBound struct {
	Metric   string             `json:"metric"`
	Bound    string             `json:"bound"`
	Verdict  assertions.Verdict `json:"verdict"`
	Observed *float64           `json:"observed"`
	AtLeast  bool               `json:"at_least"`
	Min      *float64           `json:"min"`
	Max      *float64           `json:"max"`
	Unit     assertions.Unit    `json:"unit"`
	Reason   string             `json:"reason"`
}

// String is the bound and its worst value.
func (b TrialBound) String() string { return b.Bound + ": " + Figure(b.Unit, b.Observed, b.AtLeast) }
