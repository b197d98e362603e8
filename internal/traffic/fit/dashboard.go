package fit

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile/incident"
	"github.com/cachedrill/cachedrill/internal/traffic/dashboard"
	"github.com/cachedrill/cachedrill/internal/traffic/logs"
)

// Fitted is what a log, a dashboard or both show. Either may be nil.
type Fitted struct {
	*Traffic
	Incident *dashboard.Incident `json:"incident,omitempty"`
}

// Fit reads the logs, if any are named, and the dashboard, if it has sources. The time window is that of the one
// that gives the load: beside a dashboard's load, a log gives only the keys, and may be of another day.
func Fit(log logs.Config, board dashboard.Config) (*Fitted, error) {
	f := &Fitted{}
	logGivesLoad := len(log.Log) > 0 && board.Sources[incident.Load.Name] == ""
	if logGivesLoad && board.Compress > 1 {
		return nil, errors.New("--compress shortens a dashboard's load; add --load, or leave it out")
	}
	if !logGivesLoad {
		board.From, board.To, log.From, log.To = log.From, log.To, "", ""
	}
	var err error
	if logGivesLoad {
		f.Traffic, err = Describe(log)
		if err != nil || len(board.Sources) == 0 {
			return f, err
		}
		if !f.Timed {
			return nil, errors.New("the log has no times, so the dashboard cannot be lined up with it; add --load")
		}
		board.Logged = &dashboard.Period{From: f.began, To: f.began.Add(f.timeline.length)}
	}
	f.Incident, err = dashboard.Read(board)
	if err == nil && len(log.Log) > 0 && !logGivesLoad {
		f.Traffic, err = Describe(log)
	}
	return f, err
}

// Runs is false if nothing gave a load, so that the profile is only an incident's lines.
func (f *Fitted) Runs() bool { return f.Traffic != nil || f.Incident.Load() != nil }

// Profile is Traffic.Profile, with the dashboard's load in place of the log's and the incident's lines at the end.
func (f *Fitted) Profile(keyFile string) (profile, keys []byte) {
	switch {
	case f.Incident.Load() != nil:
		profile, keys = f.shapedProfile(keyFile)
	case f.Traffic != nil:
		profile, keys = f.Traffic.Profile(keyFile)
	default:
		profile = []byte("# Written by cachedrill fit. Include it in a profile, or give it to cachedrill report --incident.\n")
	}
	if f.Incident != nil {
		profile = append(profile, "\n# What the dashboard showed. Reports draw it over the run, and no verdict uses it.\n"+incident.YAML(f.Incident.Recorded())...)
	}
	return profile, keys
}

// loadShape is a dashboard's load, with its gaps bridged.
type loadShape struct {
	*dashboard.Line
	rates []float64
	// usual is the rate in calm times, or 0 if the load never rose well above it.
	usual float64
	// risen is the rate above which the load is a rise, and not the day's own drift.
	risen float64
}

func shapeOf(load *dashboard.Line) loadShape {
	s := loadShape{Line: load, rates: dashboard.Bridged(withNaN(load.Values), len(load.Values))}
	// An incident may fill most of the time that was chosen, so the median would be a part of it.
	calm := slices.Sorted(slices.Values(s.rates))[len(s.rates)/5]
	if peak := slices.Max(s.rates); peak > 1.5*calm {
		s.usual, s.risen = calm, max(1.3*calm, calm+0.15*(peak-calm))
	}
	return s
}

func withNaN(values []*float64) []float64 {
	plain := make([]float64, len(values))
	for i, value := range values {
		plain[i] = math.NaN()
		if value != nil {
			plain[i] = *value
		}
	}
	return plain
}

func gapsIn(values []*float64) (gaps int) {
	for _, value := range values {
		if value == nil {
			gaps++
		}
	}
	return gaps
}

// standInKeys is how many keys a draft has if no log says.
const standInKeys = 10_000

func (f *Fitted) shapedProfile(keyFile string) (profile, keys []byte) {
	load := shapeOf(f.Incident.Load())
	// The workloads are written as a log's are, from counts on the run's own timeline.
	var t Traffic
	if f.Traffic != nil {
		t = *f.Traffic
	}
	width := time.Duration(load.Step / f.Incident.Compress * float64(time.Second)).Round(time.Microsecond)
	t.timeline = timeline{width: width, length: width * time.Duration(len(load.rates)), intervals: len(load.rates)}
	t.steady, t.absent = t.timeline.series(), t.timeline.series()
	rise := t.timeline.series()
	for i, perSecond := range load.rates {
		found := (1 - t.NotFound.Share) * width.Seconds()
		if load.usual > 0 && perSecond > load.risen {
			rise[i] = (perSecond - load.usual) * found
		}
		t.steady[i], t.absent[i] = perSecond*found-rise[i], perSecond*t.NotFound.Share*width.Seconds()
	}

	d := &draft{traffic: &t, length: min(t.timeline.length, maxProfileDuration)}
	d.line("# Written by cachedrill fit from a dashboard's load. Each QUESTION is something that a dashboard cannot tell.")
	d.line("# As it stands it runs against the reference shop: cachedrill simulate THIS-FILE")
	d.line("version: 1")
	if f.Incident.Compress > 1 {
		d.line("# The incident runs %v times as fast, at its own rates. Shorten the TTLs as much, or fewer entries expire than did.", f.Incident.Compress)
	} else if d.length > time.Hour {
		d.line("# Even a simulation of this length is slow; fit with --from and --to, or --compress, for a shorter one.")
	}
	d.line("duration: %s\n", d.length)
	settings := []string{"type: zipf"}
	if f.Traffic != nil {
		d.keys = t.catalog()
		d.target()
		keys = d.catalog(keyFile)
		if d.keys.count > 0 {
			settings = append(settings, fmt.Sprintf("exponent: %.2f", t.Exponent))
		}
	} else {
		d.target()
		d.line("# QUESTION: which keys were read? These are stand-ins. Name your own, or fit again with any day's access log beside --load.")
		d.line(`keys: {count: %d, format: "k${n}"}`, standInKeys)
	}
	d.line("\nworkloads:")
	d.loadQuestions(load)
	if f.Traffic == nil {
		d.line("  # QUESTION: how skewed were the reads? Zipf's default exponent of 1 is a stand-in, and the hit ratio depends on it.")
	}
	whole := span{0, len(rise)}
	d.workload("steady", t.steady, whole, 1, settings...)
	if sum(rise) > 0 {
		d.riseQuestion(load)
		d.workload("rise", rise, whole, 1, settings...)
	}
	d.absent()
	d.line("\n# QUESTION: did anything happen to the cache or the database? Add it as chaos, such as:")
	d.line("# chaos:\n#   - {name: restart, type: flush, at: %s}", (d.length / 3).Round(time.Second))
	d.exampleBounds()
	return []byte(d.String()), keys
}

func (d *draft) loadQuestions(load loadShape) {
	switch {
	case !load.WindowKnown:
		d.line("  # QUESTION: over what window was the rate taken? The step of %s is assumed. If the panel has rate(...[1m]), fit again with --window 1m.", milliseconds(load.Step))
	case load.Window > load.Step:
		d.line("  # QUESTION: was the peak sharper? The rate is a mean over %s, which flattens anything shorter. The counter itself would show more.", milliseconds(load.Window))
	}
	if gaps := gapsIn(load.Values); gaps > 0 {
		d.line("  # QUESTION: what was the load in the dashboard's gaps? A straight line stands in for %s of it.", milliseconds(float64(gaps)*load.Step))
	}
}

func (d *draft) riseQuestion(load loadShape) {
	key := "k1"
	if surges := d.traffic.Surges; len(surges) > 0 {
		key = d.keys.ids[surges[0].key.rank-1]
	} else if len(d.keys.ids) > 0 {
		key = d.keys.ids[0]
	}
	d.line("  # QUESTION: where did the reads above the usual %s go? Here they are spread like the others.", units.Rate(load.usual))
	d.line("  # For one key, write type: hot-key and key: %q. For a crawler, write type: scan and repeat: true. Neither has an exponent.", key)
}

// Text describes the log and the dashboard for a terminal.
func (f *Fitted) Text() string {
	p := &page{}
	if f.Traffic != nil {
		p.WriteString(f.Traffic.Text())
	}
	in := f.Incident
	if in == nil {
		return p.String()
	}
	if f.Traffic != nil {
		p.WriteString("\n")
	}
	length, zone := milliseconds(in.Duration), "UTC"
	if in.Local {
		zone = "in the dashboard's zone"
	}
	p.row("Incident", "%s from %s %s", length, in.Began.Format(time.DateTime), zone)
	if in.Compress > 1 {
		p.row("", "compressed to %s, at the same rates", milliseconds(in.Duration/in.Compress))
	}
	for _, line := range in.Lines {
		p.dashboardLine(line)
		if line.Metric == incident.Load.Name {
			p.chart(shapeOf(&line).rates, length)
		}
	}
	if in.Load() != nil && f.Traffic == nil {
		p.row("Unknown", "the keys, their skew, and any fault: answer each QUESTION in the profile")
	} else if in.Load() != nil {
		p.row("Unknown", "which keys a rise went to, and any fault: answer each QUESTION in the profile")
	}
	return p.String()
}

var lineLabels = map[string]string{
	incident.Load.Name: "Load", metric.HitRatio.Name: "Hit ratio", metric.Latency.Name: "Latency", metric.ErrorRatio.Name: "Errors",
	metric.DBDemand.Name: "DB demand", metric.DBQPS.Name: "DB queries",
}

func (p *page) dashboardLine(line dashboard.Line) {
	format := map[metric.Unit]func(float64) string{
		metric.Ratio: units.Percent, metric.PerSecond: units.Rate,
		metric.Seconds: func(n float64) string { return units.Duration(time.Duration(n * float64(time.Second))) },
	}[incident.Figure(line.Metric).Units[0]]
	values := slices.DeleteFunc(withNaN(line.Values), math.IsNaN)
	facts := []string{format(slices.Min(values)) + " to " + format(slices.Max(values)), "every " + milliseconds(line.Step).String()}
	if line.Percentile > 0 {
		facts[0] = fmt.Sprint("p", line.Percentile, " ", facts[0])
	}
	if line.Window != line.Step {
		facts = append(facts, "each over "+milliseconds(line.Window).String())
	}
	if gaps := gapsIn(line.Values); gaps > 0 {
		facts = append(facts, units.Counted(gaps, "value")+" missing")
	}
	if len(line.Series) > 1 {
		facts = append(facts, fmt.Sprintf("the sum of %d series", len(line.Series)))
	}
	if line.Counter {
		facts = append(facts, "from a counter")
	}
	p.row(lineLabels[line.Metric], "%s", strings.Join(facts, ", "))
	if line.Unit != "" {
		p.row("", "its numbers have no unit, and are read as %s; --unit %s= says otherwise", line.Unit, line.Metric)
	}
}
