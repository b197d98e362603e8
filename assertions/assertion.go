// Package assertions judges a recording against bounds.
//
// Everything here is a pure function of its arguments. A verdict has three
// values, because a bound that was not seen to break has not been seen to hold:
// missing evidence never passes, and the generator's own failures are never
// blamed on the target.
package assertions

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/metric"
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
