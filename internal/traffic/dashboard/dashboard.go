// Package dashboard reads what is left of an incident on a dashboard: Grafana's CSV exports and Prometheus's range
// queries. Where a file can be read in two ways, it stops with the cause and the flag that settles it.
package dashboard

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile/incident"
	"github.com/cachedrill/cachedrill/results"
)

// Config says where an incident's figures are, and how to read them. Its fields are fit's flags.
type Config struct {
	// Sources has a file, a glob or a query for each figure that is wanted. Like Series and Units, it goes by the figure's name.
	Sources, Series, Units map[string]string
	// Ask is set if there is a Prometheus server.
	Ask                  func(query string, from, to time.Time, step time.Duration) ([]model.SampleStream, error)
	Step, Window         time.Duration
	Percentile, Compress float64
	From, To             string
	Zone, Dates, Decimal string
	// Logged, if set, is the time of the log that gives the load. It stands in for From and To.
	Logged *Period
}

// Period is the time from From to To.
type Period struct{ From, To time.Time }

// Incident is what was read. Times are seconds, and are not compressed.
type Incident struct {
	// Began is time zero. If Local is set, it is a wall clock's reading in an unknown zone.
	Began    time.Time `json:"began"`
	Local    bool      `json:"local_time,omitempty"`
	Duration float64   `json:"duration"`
	Compress float64   `json:"compress"`
	Lines    []Line    `json:"lines"`
}

// Line is one figure, with how it was read.
type Line struct {
	Metric     string  `json:"metric"`
	Percentile float64 `json:"percentile,omitempty"`
	// Series names those that were added up.
	Series []string `json:"series"`
	// Unit is what bare numbers were taken for, if neither the source nor the user said.
	Unit    string `json:"assumed_unit,omitempty"`
	Counter bool   `json:"counter,omitempty"`
	// First is the middle of the first value's window.
	First  float64 `json:"first"`
	Step   float64 `json:"step"`
	Window float64 `json:"window"`
	// WindowKnown is false if the window is only taken to be the step.
	WindowKnown bool       `json:"window_known"`
	Values      []*float64 `json:"values"`
}

// Flag is the flag that gives a figure's source.
func Flag(figure string) string { return "--" + strings.ReplaceAll(figure, "_", "-") }

// Read reads the sources, and puts their figures on one axis. With a load, time zero is where the load's first step begins.
func Read(config Config) (*Incident, error) {
	r, err := newReader(config)
	if err != nil {
		return nil, err
	}
	var figures []*figure
	for _, m := range incident.Figures {
		if config.Sources[m.Name] == "" {
			continue
		}
		f, err := r.figure(m)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", Flag(m.Name), err)
		}
		figures = append(figures, f)
	}
	if r.times.local != "" && r.times.zoned != "" {
		return nil, fmt.Errorf("%s has times without a zone, and cannot be lined up with %s; name the dashboard's zone, as in --zone Europe/Berlin or --zone UTC",
			r.times.local, r.times.zoned)
	}
	period, err := r.period(figures)
	if err != nil {
		return nil, err
	}
	in := &Incident{Local: r.times.local != "", Compress: r.Compress}
	for _, f := range figures {
		line, err := r.line(f, &period)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", Flag(f.metric.Name), err)
		}
		in.Lines = append(in.Lines, line)
	}
	in.Began, in.Duration = period.From.UTC(), period.To.Sub(period.From).Seconds()
	if in.Duration > units.MaxDuration.Seconds() {
		return nil, errors.New("the time is over a year long; choose the incident with --from and --to")
	}
	if in.Duration/in.Compress < minPoints {
		return nil, fmt.Errorf("%s would take under %ds in a run; choose a longer time, or a smaller --compress", seconds(in.Duration), minPoints)
	}
	return in, cmp.Or(in.checkWindows(), incident.Check(in.Recorded()))
}

// checkWindows asks for a window where a wrong one would shift a line against the load. If all
// lines and the load are alike in not saying theirs, they shift together.
func (in *Incident) checkWindows() error {
	unknown := slices.IndexFunc(in.Lines, func(l Line) bool { return !l.WindowKnown })
	if unknown < 0 || in.Load() != nil && !slices.ContainsFunc(in.Lines, func(l Line) bool { return l.WindowKnown }) {
		return nil
	}
	line := in.Lines[unknown]
	return fmt.Errorf("%s: it does not say how long a time each value is about, and so cannot be lined up; add the range of its rate(), as in --window 1m, or --window %s if it is not smoothed",
		Flag(line.Metric), seconds(line.Step))
}

// Recorded returns the incident as a profile and a recording hold it.
func (in *Incident) Recorded() *results.Incident {
	recorded := &results.Incident{Compress: in.Compress}
	if !in.Local {
		recorded.Began = in.Began
	}
	for _, l := range in.Lines {
		recorded.Lines = append(recorded.Lines, results.IncidentLine{
			Metric: l.Metric, Percentile: l.Percentile, First: seconds(l.First), Step: seconds(l.Step), Window: seconds(l.Window), Values: l.Values,
		})
	}
	return recorded
}

// Load is nil if the incident has no such line.
func (in *Incident) Load() *Line {
	if in == nil || in.Lines[0].Metric != incident.Load.Name {
		return nil
	}
	return &in.Lines[0]
}

func seconds(n float64) time.Duration { return time.Duration(math.Round(n*1e6)) * time.Microsecond }

// reader is a checked Config, and what the sources have shown so far.
type reader struct {
	Config
	times    *timeReader
	from, to bound
}

func newReader(config Config) (*reader, error) {
	r := &reader{Config: config}
	r.Compress = cmp.Or(r.Compress, 1)
	switch {
	case !(r.Compress >= 1 && r.Compress <= incident.MaxCompress):
		return nil, fmt.Errorf("--compress %v is out of range; give a number from 1 to %d", r.Compress, incident.MaxCompress)
	case r.Window != 0 && (r.Window < time.Millisecond || r.Window > incident.MaxStep):
		return nil, fmt.Errorf("--window %s is out of range; give a time from 1ms to 24h", r.Window)
	case r.Step != 0 && (r.Step < time.Millisecond || r.Step > incident.MaxStep):
		return nil, fmt.Errorf("--step %s is out of range; give a time from 1ms to 24h", r.Step)
	case !(r.Percentile >= 0 && r.Percentile <= 100), r.Percentile > 0 && r.Percentile < 1:
		return nil, fmt.Errorf("--percentile %v is out of range; give one from 1 to 100, such as 99", r.Percentile)
	case r.Decimal != "" && decimalMarks[r.Decimal] == 0:
		return nil, fmt.Errorf("--decimal cannot be %q; give point or comma", r.Decimal)
	}
	var err error
	r.times, err = newTimeReader(r.Zone, r.Dates)
	if err != nil {
		return nil, err
	}
	if r.Logged != nil {
		r.from, r.to, r.times.zoned = bound{at: r.Logged.From}, bound{at: r.Logged.To}, "the log"
		return r, nil
	}
	r.from, err = r.times.bound("--from", r.From)
	if err == nil {
		r.to, err = r.times.bound("--to", r.To)
	}
	return r, err
}

// period is the time that the user chose. It defaults to all of the load, or else to all of any figure.
func (r *reader) period(figures []*figure) (Period, error) {
	whole := figures[0].period()
	for _, f := range figures {
		own := f.period()
		if figures[0].metric != incident.Load {
			whole = Period{earlier(whole.From, own.From), later(whole.To, own.To)}
		}
	}
	chosen := Period{r.from.resolve(whole.From, whole.From), r.to.resolve(whole.From, whole.To)}
	if !chosen.To.After(chosen.From) {
		return chosen, fmt.Errorf("--from and --to leave no time: the figures run %s; choose times within that, with --from first", r.times.describe(whole))
	}
	return chosen, nil
}

// line cuts a figure to the period. The load, which comes first, narrows the period to its own steps.
func (r *reader) line(f *figure, period *Period) (Line, error) {
	first, values, err := f.within(*period)
	if err != nil {
		return Line{}, err
	}
	line := Line{
		Metric: f.metric.Name, Percentile: f.percentile, Unit: f.assumed, Counter: f.counter,
		Step: f.step.Seconds(), Window: f.window.Seconds(), WindowKnown: f.windowKnown,
	}
	for _, s := range f.series {
		line.Series = append(line.Series, s.name)
	}
	known := 0
	for _, value := range values {
		if math.IsNaN(value) {
			line.Values = append(line.Values, nil)
		} else {
			line.Values, known = append(line.Values, &value), known+1
		}
	}
	if known < minPoints {
		return line, fmt.Errorf("it has %s %s, and %d are needed; its own time runs %s, so check --from, --to and --zone",
			units.Counted(known, "value"), r.times.describe(*period), minPoints, r.times.describe(f.period()))
	}
	if f.metric == incident.Load {
		period.From = first.Add(-f.step / 2)
		period.To = period.From.Add(f.step * time.Duration(len(values)))
		err = r.checkLoad(values, f.step)
	}
	line.First = first.Sub(period.From).Seconds()
	return line, err
}

// figure is one metric's series, in the metric's own unit.
type figure struct {
	metric       *metric.Metric
	percentile   float64
	series       []*series
	step, window time.Duration
	assumed      string

	counter, windowKnown bool
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
