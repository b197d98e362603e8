// Package assertions judges a recording against bounds.
//
// Everything here is a pure function of its arguments. A verdict has three
// values, because a bound that was not seen to break has not been seen to hold:
// missing evidence never passes, and the generator's own failures are never
// blamed on the target.
package assertions

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// Assertion is a bound on a metric, and the scope in which it must hold.
// Scopes combine: a request counts only if every one of them selects it.
type Assertion struct {
	Metric     string         `yaml:"metric" required:"true" doc:"What to bound: latency, error_ratio, hit_ratio, degraded_ratio, stale_window, false_absent, leaks, lost_writes, missed_own_writes, db_qps, db_demand or the name of a signal."`
	Min        *Limit         `yaml:"min" doc:"The least value that passes, with its unit, such as 95%."`
	Max        *Limit         `yaml:"max" doc:"The greatest value that passes, with its unit, such as 100ms, 0.1% or 1000/s."`
	Percentile float64        `yaml:"percentile" doc:"Which percentile of latency to bound, such as 99.9; 100 is the slowest request."`
	Every      time.Duration  `yaml:"every" doc:"Apply the bound to each interval of this width. Default: to the scope as a whole, or 1s with after."`
	Workload   string         `yaml:"workload" doc:"Count only this workload's requests. Default: all workloads."`
	Read       string         `yaml:"read" doc:"Count only this read route. Default: all routes."`
	From       time.Duration  `yaml:"from" doc:"Where the scope starts. Default: 0s."`
	To         *time.Duration `yaml:"to" doc:"Where the scope ends. Default: the end of the run."`
	During     []string       `yaml:"during" doc:"Count only the time of these chaos steps or workloads."`
	Except     []string       `yaml:"except" doc:"Leave out the time of these chaos steps or workloads."`
	After      string         `yaml:"after" doc:"Count only the time after this chaos step is undone or this workload ends."`
	Within     time.Duration  `yaml:"within" doc:"With after, how long the metric may take to come back within its bound. Default: 0s."`

	FlagOptional bool `yaml:"flag_optional" doc:"For degraded_ratio: only fallbacks carry the degraded field, so the bound may pass though no reply had it."`
}

// String states the assertion in one line: "hit_ratio ≥ 95% every 1s (catalog, to 20s)".
func (a Assertion) String() string {
	text := a.figureName()
	switch {
	case a.Min != nil && a.Max != nil:
		text = a.Min.String() + " ≤ " + text + " ≤ " + a.Max.String()
	case a.Min != nil:
		text += " ≥ " + a.Min.String()
	case a.Max != nil:
		text += " ≤ " + a.Max.String()
	}
	if width := a.width(); width > 0 {
		text += " every " + width.String()
	}
	if scopes := a.scopeWords(); len(scopes) > 0 {
		text += " (" + strings.Join(scopes, ", ") + ")"
	}
	return text
}

func (a Assertion) filter() metric.Filter { return metric.Filter{Workload: a.Workload, Read: a.Read} }

func (a Assertion) figureName() string {
	if a.Percentile == 0 {
		return a.Metric
	}
	return a.Metric + " " + a.percentileName()
}

func (a Assertion) percentileName() string {
	return "p" + strconv.FormatFloat(a.Percentile, 'f', -1, 64)
}

func (a Assertion) scopeWords() []string {
	var words []string
	add := func(given bool, text string) {
		if given {
			words = append(words, text)
		}
	}
	add(a.Workload != "", a.Workload)
	add(a.Read != "", "read "+a.Read)
	add(a.From != 0, "from "+a.From.String())
	if a.To != nil {
		words = append(words, "to "+a.To.String())
	}
	add(len(a.During) > 0, "during "+strings.Join(a.During, " or "))
	add(len(a.Except) > 0, "except "+strings.Join(a.Except, " and "))
	add(a.After != "" && a.Within == 0, "after "+a.After)
	add(a.After != "" && a.Within != 0, "within "+a.Within.String()+" after "+a.After)
	return words
}

// width is that of the intervals, or 0 if the scope is judged as a whole.
func (a Assertion) width() time.Duration {
	if a.Every == 0 && a.After != "" && metric.Named(a.Metric).Source != metric.Writes {
		return time.Second
	}
	return a.Every
}

// intervalIn is how long the assertion's intervals are in a stretch of the given length.
func (a Assertion) intervalIn(length time.Duration) time.Duration {
	return min(length, cmp.Or(a.width(), length))
}

// unit is that of the bounds, which validation holds to one.
func (a Assertion) unit() Unit {
	return cmp.Or(a.Max, a.Min, &Limit{Unit: Number}).Unit
}

func (a Assertion) tooHigh(value float64) bool { return a.Max != nil && value > a.Max.Value }
func (a Assertion) tooLow(value float64) bool  { return a.Min != nil && value < a.Min.Value }
func (a Assertion) holds(value float64) bool   { return !a.tooHigh(value) && !a.tooLow(value) }

// excess is how far value lies outside the bounds. It is negative inside them.
func (a Assertion) excess(value float64) float64 {
	switch {
	case a.Min == nil:
		return value - a.Max.Value
	case a.Max == nil:
		return a.Min.Value - value
	}
	return max(value-a.Max.Value, a.Min.Value-value)
}

// against sets a value beside the bounds: "1,250/s, over the bound of 1,000/s".
func (a Assertion) against(value float64) string {
	text := a.unit().Format(value)
	switch {
	case a.tooHigh(value):
		return text + ", over the bound of " + a.Max.String()
	case a.tooLow(value):
		return text + ", under the bound of " + a.Min.String()
	}
	return text + ", within the bound"
}

// Unit says what a figure measures.
type Unit string

// The units. A Ratio runs from 0 to 1 and is written as a percentage.
const (
	Number    Unit = Unit(metric.Number)
	Seconds   Unit = Unit(metric.Seconds)
	Ratio     Unit = Unit(metric.Ratio)
	PerSecond Unit = Unit(metric.PerSecond)
)

// Format writes a value in this unit, rounded for reading.
func (u Unit) Format(value float64) string {
	switch {
	case math.IsNaN(value) || math.IsInf(value, 0):
		return fmt.Sprint(value)
	case u == Seconds && math.Abs(value) > units.MaxDuration.Seconds():
		return units.Number(value) + "s"
	case u == Seconds:
		return units.Duration(toDuration(value))
	case u == Ratio:
		return units.Percent(value)
	case u == PerSecond:
		return units.Rate(value)
	}
	return units.Number(value)
}

func (u Unit) example() string {
	switch u {
	case Seconds:
		return "a time, such as 100ms"
	case Ratio:
		return "a percentage, such as 95%"
	case PerSecond:
		return "a rate, such as 1000/s"
	default:
		return "a plain number, such as 12.5"
	}
}

// Limit is one side of a bound. The limit itself passes.
type Limit struct {
	Value float64
	Unit  Unit
}

// UnmarshalText reads 100ms, 95%, 1000/s or 12.5.
func (l *Limit) UnmarshalText(text []byte) error {
	s := strings.TrimSpace(string(text))
	value, err := units.ParseNumber(s)
	unit := Number
	switch {
	case err == nil:
	case strings.HasSuffix(s, "%"):
		unit = Ratio
		value, err = units.ParseRatio(s)
	case strings.Contains(s, "/"):
		unit = PerSecond
		value, err = units.ParseRate(s)
	case strings.ContainsAny(s, "0123456789") && strings.ContainsAny(s[len(s)-1:], "smhSMH"):
		var d time.Duration
		d, err = units.ParseDuration(s)
		value, unit = d.Seconds(), Seconds
	default:
		err = fmt.Errorf("%s is not a limit; write a time (100ms), a percentage (95%%), a rate (1000/s) or a number (12.5)", metric.Quote(s))
	}
	if err == nil {
		*l = Limit{value, unit}
	}
	return err
}

// MarshalText writes what UnmarshalText reads.
func (l Limit) MarshalText() ([]byte, error) {
	switch l.Unit {
	case Seconds:
		return []byte(toDuration(l.Value).String()), nil
	case Ratio:
		// Twelve digits hide the error of multiplying: 0.07*100 is 7.000000000000001.
		return []byte(strconv.FormatFloat(l.Value*100, 'g', 12, 64) + "%"), nil
	case PerSecond:
		return []byte(strconv.FormatFloat(l.Value, 'f', -1, 64) + "/s"), nil
	default:
		return []byte(strconv.FormatFloat(l.Value, 'f', -1, 64)), nil
	}
}

// String writes the limit like any other figure, unless rounding would change it.
func (l Limit) String() string {
	rounded := l.Unit.Format(l.Value)
	var back Limit
	if back.UnmarshalText([]byte(strings.ReplaceAll(rounded, ",", ""))) == nil && back.Value == l.Value {
		return rounded
	}
	exact, _ := l.MarshalText()
	return string(exact)
}

func toDuration(seconds float64) time.Duration {
	return time.Duration(math.Round(seconds * float64(time.Second)))
}

// maxIntervals allows a day in tenths of a second.
const maxIntervals = 1_000_000

// Validate refuses an assertion that could not be judged in a run of this plan,
// or could not fail. Its errors are keyed relative to the assertion. It does not
// need plan.Tick.
func (a Assertion) Validate(plan results.Plan) error {
	var problems problem.List
	a.validateNames(plan, &problems)
	a.validateTimes(&problems)
	m, err := metric.Resolve(plan, a.Metric, a.filter())
	if err != nil {
		problems.Add("", err)
		return problems.Err()
	}
	a.validateBounds(m, &problems)
	if a.FlagOptional && m != metric.DegradedRatio {
		problems.Addf("flag_optional", "only degraded_ratio has a flag that may be left out; remove this key")
	}
	if a.Percentile != 0 && m != metric.Latency {
		problems.Addf("percentile", "only latency has percentiles; remove this key")
	}
	// The later checks would only repeat the earlier ones' findings in vaguer words.
	if problems.Err() != nil {
		return problems.Err()
	}
	if m.MaxOnly && a.Min != nil {
		problems.Addf("min", "a lower %s is never worse; bound it with max alone", a.Metric)
	}
	if validate := rulesFor(m).validate; validate != nil {
		validate(a, plan, &problems)
	}
	if problems.Err() == nil {
		a.validateScope(m, plan, &problems)
	}
	return problems.Err()
}

func (a Assertion) validateNames(plan results.Plan, problems *problem.List) {
	var workloads, reads, steps []string
	for _, w := range plan.Workloads {
		workloads = append(workloads, w.Name)
	}
	for _, r := range plan.Reads {
		reads = append(reads, r.Name)
	}
	for _, s := range plan.Steps {
		steps = append(steps, results.RepeatedName(s.Name))
	}
	steps = slices.Compact(steps)
	if a.Workload != "" && !slices.Contains(workloads, a.Workload) {
		problems.Addf("workload", "there is no workload %s; %s", metric.Quote(a.Workload), problem.Suggest(a.Workload, workloads))
	}
	if a.Read != "" && !slices.Contains(reads, a.Read) {
		problems.Addf("read", "there is no read route %s; %s", metric.Quote(a.Read), problem.Suggest(a.Read, reads))
	}
	check := func(key, name string, needsSpan bool) {
		switch episodes := plannedTimeline(plan)(name); {
		case len(episodes) == 0:
			problems.Addf(key, "there is no chaos step or workload %s; %s", metric.Quote(name), problem.Suggest(name, slices.Concat(steps, workloads)))
		case slices.Contains(steps, name) && slices.Contains(workloads, name):
			problems.Addf(key, "%s is both a chaos step and a workload; rename one", metric.Quote(name))
		case needsSpan && length(episodes[0].span) <= 0:
			problems.Addf(key, `%s takes no time, so it has no span; give it "for", or use "after"`, metric.Quote(name))
		}
	}
	for i, name := range a.During {
		check(fmt.Sprint("during.", i), name, true)
	}
	for i, name := range a.Except {
		check(fmt.Sprint("except.", i), name, true)
	}
	if a.After != "" {
		check("after", a.After, false)
	}
}

func (a Assertion) validateTimes(problems *problem.List) {
	check := func(key string, d time.Duration) {
		switch {
		case d < 0 || d > units.MaxDuration:
			problems.Addf(key, "%s is out of range; write a time from 0s to a year", d)
		case d%minTick != 0:
			problems.Addf(key, "%s is finer than a run is recorded; write a multiple of %s, such as %s", d, minTick, roundUp(d, minTick))
		}
	}
	check("every", a.Every)
	check("from", a.From)
	check("within", a.Within)
	if a.To != nil {
		check("to", *a.To)
		if *a.To <= a.From {
			problems.Addf("to", "the scope would end at %s and start at %s; make \"to\" later than \"from\"", *a.To, a.From)
		}
	}
	if a.Within != 0 && a.After == "" {
		problems.Addf("within", `"within" counts from the end of something; add "after" with the name of a chaos step or workload`)
	}
}

func (a Assertion) validateBounds(m *metric.Metric, problems *problem.List) {
	valid := func(key string, l *Limit) bool {
		switch {
		case l == nil:
			return true
		case len(m.Units) > 0 && !slices.Contains(m.Units, metric.Unit(l.Unit)) && l.Unit == Number:
			problems.Addf(key, "%s has no unit; %s needs %s", l, a.Metric, Unit(m.Units[0]).example())
		case len(m.Units) > 0 && !slices.Contains(m.Units, metric.Unit(l.Unit)):
			problems.Addf(key, "%s has the wrong unit; %s needs %s", l, a.Metric, Unit(m.Units[0]).example())
		case math.IsNaN(l.Value) || math.IsInf(l.Value, 0) || l.Value < 0 && len(m.Units) > 0:
			problems.Addf(key, "%s can never be %v; write a limit from 0 up", a.Metric, l.Value)
		default:
			return true
		}
		return false
	}
	if minValid, maxValid := valid("min", a.Min), valid("max", a.Max); !minValid || !maxValid {
		return
	}
	// A gauge can be anything. All else starts at 0, and a percentage of requests ends at 100.
	minCanFail := a.Min != nil && (a.Min.Value > 0 || len(m.Units) == 0)
	maxCanFail := a.Max != nil && (a.Max.Value < 1 || !slices.Equal(m.Units, []metric.Unit{metric.Ratio}))
	switch {
	case a.Min == nil && a.Max == nil:
		problems.Addf("", "%s has no bound; add min or max", a.Metric)
	case a.Min != nil && a.Max != nil && a.Min.Unit != a.Max.Unit:
		problems.Addf("max", "min is %s and max is %s; give both the same unit", a.Min, a.Max)
	case a.Min != nil && a.Max != nil && a.Min.Value > a.Max.Value:
		problems.Addf("min", "nothing is at least %s and at most %s; swap min and max", a.Min, a.Max)
	case !maxCanFail && a.Min == nil:
		problems.Addf("max", "%s is never over %s, so this cannot fail; lower it", a.Metric, a.Max)
	case !minCanFail && !maxCanFail:
		problems.Addf("min", "%s is never under %s, so this cannot fail; raise it", a.Metric, a.Min)
	}
}

func (a Assertion) validateScope(m *metric.Metric, plan results.Plan, problems *problem.List) {
	planned, selected := a.plannedScope(plan), m.Select(plan, a.filter())
	active := func(piece results.Span) bool { return activeIn(selected, plan, piece) }
	switch {
	case len(planned) == 0:
		problems.Addf(a.timeScopeKey(), "the scope leaves nothing of the run's %s, so it has no samples; widen it, or lengthen the run", plan.Duration)
	case a.width() > 0 && planned.length()/a.width() > maxIntervals:
		problems.Addf("every", "%s makes over %s intervals; widen it", a.width(), units.Count(maxIntervals))
	case m.Source == metric.Samples:
	case !selected.Any() && a.Read != "":
		problems.Addf("read", "no selected workload gives %s samples on %s; name another route, or remove this key", a.Metric, metric.Quote(a.Read))
	case !slices.ContainsFunc(planned, active):
		problems.Addf(a.timeScopeKey(), "no workload that counts for %s runs %s, so it has no samples; move the scope or the workload", a.Metric, between(planned.extent()))
	}
}

// timeScopeKey is the key most likely to blame for an empty scope.
func (a Assertion) timeScopeKey() string {
	switch {
	case a.Within != 0:
		return "within"
	case a.After != "":
		return "after"
	case len(a.Except) > 0:
		return "except"
	case len(a.During) > 0:
		return "during"
	case a.From != 0:
		return "from"
	case a.To != nil:
		return "to"
	}
	return ""
}
