// Package incident is the block of a profile that holds an incident's own figures. The fit command
// writes it, and reports draw it over the run. The figures are in the profile, so that they travel with it.
package incident

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/results"
)

// Load is the rate of reads. It is no metric, since a profile states it.
var Load = &metric.Metric{Name: "load", Units: []metric.Unit{metric.PerSecond}}

// Figures are those that an incident can have, in the order of cause and effect.
var Figures = []*metric.Metric{Load, metric.HitRatio, metric.DBDemand, metric.DBQPS, metric.Latency, metric.ErrorRatio}

// Figure returns nil if there is none of that name.
func Figure(name string) *metric.Metric {
	at := slices.IndexFunc(Figures, func(m *metric.Metric) bool { return m.Name == name })
	if at < 0 {
		return nil
	}
	return Figures[at]
}

// Limits on an incident.
const (
	// MaxPoints is as many as Prometheus gives for one series.
	MaxPoints   = 11_001
	MaxCompress = 1000
	// MaxValue keeps sums of squares finite.
	MaxValue = 1e12
	// MaxStep limits a line's step and its window.
	MaxStep = 24 * time.Hour
)

const gap = "gap"

// Block is a profile's incident key.
type Block struct {
	Began    string  `yaml:"began" doc:"The incident's moment at the run's time zero, such as 2026-03-01T14:05:00Z. Default: not known."`
	Compress float64 `yaml:"compress" doc:"How many of the incident's seconds pass in one of the run. It moves only the lines, not the workloads. Default 1."`
	Lines    []Line  `yaml:"lines" required:"true" doc:"The incident's figures over time."`
}

// Line is one figure of a Block.
type Line struct {
	Metric     string        `yaml:"metric" required:"true" enum:"load,hit_ratio,db_demand,db_qps,latency,error_ratio" doc:"What the values are."`
	Percentile float64       `yaml:"percentile" doc:"For latency, which percentile the values are."`
	First      time.Duration `yaml:"first" required:"true" doc:"The middle of the first value's window, in the incident's time since it began."`
	Step       time.Duration `yaml:"step" required:"true" doc:"The time from one value to the next."`
	Window     time.Duration `yaml:"window" doc:"The time that one value stands for, such as the range of a rate(). Default: the step."`
	Values     string        `yaml:"values" required:"true" doc:"The values with their units and spaces between them, such as 95% 80% gap 94%."`
}

// SetDefaults fills in what a profile may leave out.
func (b *Block) SetDefaults() { b.Compress = 1 }

// Read returns the block as a recording has it, or nil if there is no block.
func (b *Block) Read() (*results.Incident, error) {
	if b == nil {
		return nil, nil
	}
	var problems problem.List
	read := &results.Incident{Compress: b.Compress}
	if b.Began != "" {
		var err error
		read.Began, err = readMoment(b.Began)
		problems.Add("began", err)
	}
	for i, line := range b.Lines {
		values, err := readValues(line.Values, Figure(line.Metric).Units[0])
		problems.Add(fmt.Sprintf("lines.%d.values", i), err)
		read.Lines = append(read.Lines, results.IncidentLine{
			Metric: line.Metric, Percentile: line.Percentile, First: line.First, Step: line.Step, Window: cmp.Or(line.Window, line.Step), Values: values,
		})
	}
	return read, cmp.Or(problems.Err(), Check(read))
}

// readMoment takes RFC 3339, and what date and SQL print in its place: a space for the T, and a zone such as +0100 or UTC.
func readMoment(text string) (time.Time, error) {
	for _, clock := range []string{"T15:04:05", " 15:04:05"} {
		for _, zone := range []string{"Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC"} {
			at, err := time.Parse(time.DateOnly+clock+zone, text)
			if err == nil {
				return at.UTC(), nil
			}
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time with a zone; write one such as 2026-03-01T14:05:00Z", text)
}

func readValues(text string, unit metric.Unit) ([]*float64, error) {
	parse := map[metric.Unit]func(string) (float64, error){
		metric.Ratio: units.ParseRatio, metric.PerSecond: units.ParseRate,
		metric.Seconds: func(text string) (float64, error) {
			d, err := units.ParseDuration(text)
			return d.Seconds(), err
		},
	}[unit]
	words := strings.Fields(text)
	values := make([]*float64, len(words))
	for i, word := range words {
		if word == gap {
			continue
		}
		value, err := parse(word)
		if err != nil {
			return nil, fmt.Errorf("value %d: %w", i+1, err)
		}
		values[i] = &value
	}
	return values, nil
}

// Check reports what would keep an incident from being compared with a run, by the keys of a Block.
func Check(in *results.Incident) error {
	var problems problem.List
	if in.Compress < 1 || in.Compress > MaxCompress {
		problems.Addf("compress", "%v is out of range; write a number from 1 to %d", in.Compress, MaxCompress)
	}
	if len(in.Lines) > len(Figures) {
		problems.Addf("lines", "there are over %d; keep one for each metric", len(Figures))
	}
	for i, line := range in.Lines {
		problems.Add("lines."+strconv.Itoa(i), checkLine(line))
	}
	return problems.Err()
}

func checkLine(line results.IncidentLine) error {
	isLatency := line.Metric == metric.Latency.Name
	switch {
	case Figure(line.Metric) == nil:
		return problem.At("metric", "an incident has no %s; remove the line", metric.Quote(line.Metric))
	case isLatency && (line.Percentile <= 0 || line.Percentile > 100):
		return problem.At("percentile", "latency needs one above 0 and up to 100; write, for example, percentile: 99")
	case !isLatency && line.Percentile != 0:
		return problem.At("percentile", "only latency has one; remove it")
	case line.Step < time.Millisecond || line.Step > MaxStep:
		return problem.At("step", "%s is out of range; write a time from 1ms to 24h", line.Step)
	case line.Window < time.Millisecond || line.Window > MaxStep:
		return problem.At("window", "%s is out of range; write a time from 1ms to 24h", line.Window)
	case line.First < 0 || line.First > units.MaxDuration:
		return problem.At("first", "%s is out of range; write a time from 0s to a year", line.First)
	case len(line.Values) > MaxPoints:
		return problem.At("values", "there are over %s; keep the time around the incident, or use a longer step", units.Count(MaxPoints))
	case !slices.ContainsFunc(line.Values, func(v *float64) bool { return v != nil }):
		return problem.At("values", "there is none; give some, or remove the line")
	case slices.ContainsFunc(line.Values, func(v *float64) bool { return v != nil && (*v < 0 || *v > MaxValue) }):
		return problem.At("values", "one is out of range; write values from 0 to 1e12")
	}
	return nil
}

// YAML writes an incident as a profile's block.
func YAML(in *results.Incident) string {
	const perRow = 12
	var text strings.Builder
	text.WriteString("incident:\n")
	if !in.Began.IsZero() {
		fmt.Fprintf(&text, "  began: %q\n", in.Began.UTC().Format(time.RFC3339Nano))
	}
	if in.Compress != 1 {
		fmt.Fprintf(&text, "  compress: %v\n", in.Compress)
	}
	text.WriteString("  lines:\n")
	for _, line := range in.Lines {
		fmt.Fprintf(&text, "    - metric: %s\n", line.Metric)
		if line.Percentile != 0 {
			fmt.Fprintf(&text, "      percentile: %v\n", line.Percentile)
		}
		fmt.Fprintf(&text, "      first: %s\n      step: %s\n      window: %s\n      values: >", line.First, line.Step, line.Window)
		for i, value := range line.Values {
			if i%perRow == 0 {
				text.WriteString("\n       ")
			}
			text.WriteString(" " + writeValue(value, Figure(line.Metric).Units[0]))
		}
		text.WriteString("\n")
	}
	return text.String()
}

// writeValue keeps five digits, which tell 99.99% from 99.999%.
func writeValue(value *float64, unit metric.Unit) string {
	digits := func(n float64) string {
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(n, 'g', 5, 64), 64) // it was just written
		return strconv.FormatFloat(rounded, 'f', -1, 64)
	}
	switch {
	case value == nil:
		return gap
	case unit == metric.Ratio:
		return digits(*value*100) + "%"
	case unit == metric.Seconds:
		return digits(*value*1000) + "ms"
	}
	return digits(*value) + "/s"
}
