package fit

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
)

const (
	maxProfileDuration = 7 * 24 * time.Hour
	maxAbsentIDs       = 100
)

// draft is a profile being written.
type draft struct {
	strings.Builder
	traffic *Traffic
	keys    catalog
	length  time.Duration
}

func (d *draft) line(format string, args ...any) { fmt.Fprintf(d, format+"\n", args...) }

// Profile returns a profile that imitates the traffic and, unless its keys are numbered,
// the key file that it expects beside itself under the given name.
func (t *Traffic) Profile(keyFile string) (profile, keys []byte) {
	d := &draft{traffic: t, keys: t.catalog(), length: min(t.timeline.length, maxProfileDuration)}
	d.line("# Written by cachedrill fit from %s logged reads.", units.Count(t.Requests-t.Unmatched))
	d.line("# As it stands it runs against the reference shop: cachedrill simulate THIS-FILE")
	d.line("version: 1")
	if !t.Timed {
		d.line("# The log has no times, so %s is assumed. Change it with --scale.", units.Rate(1/untimedGap.Seconds()))
	}
	if d.length < t.timeline.length {
		d.line("# The log is longer than a run may be; this is its start.")
	}
	if d.length > time.Hour {
		d.line("# Even a simulation of this length is slow; fit with --from and --to for a shorter one.")
	}
	d.line("duration: %s\n", d.length)
	d.target()
	keys = d.catalog(keyFile)
	d.line("\nworkloads:")
	d.steady()
	d.surges()
	d.absent()
	d.scans()
	d.exampleBounds()
	return []byte(d.String()), keys
}

func (d *draft) exampleBounds() {
	d.line("\n# Without bounds a run checks only that its load was delivered. For example:")
	d.line("# assertions:\n#   - {metric: error_ratio, max: 0.1%%}\n#   - {metric: latency, percentile: 99, max: 100ms}")
}

func (d *draft) target() {
	d.line("# For your own system, put this in place of the shop line and use cachedrill run:")
	d.line("# target:\n#   url: http://localhost:8080")
	if d.keys.route != "" {
		d.line("#   reads: {logged: {path: %q}}", d.keys.route)
	} else {
		d.line(`#   reads: {logged: {path: "/YOUR-PATH/${id}"}}`)
	}
	if d.keys.route == "" && d.traffic.wholePaths {
		d.line("# The logged paths could not be listed: first fit again with --pattern or --include.")
	}
	d.line("shop: {}\n")
}

func (d *draft) catalog(keyFile string) []byte {
	switch {
	case d.keys.invented:
		d.line("# The logged keys could not be listed, so these stand in for them.")
	case d.keys.count > 0:
		d.line("# Every number up to the highest logged is taken to exist, and 1 to be the most popular.")
	default:
		d.line("# The logged keys and their reads. An id that looks private, or is not plain text, is %sN there.", pseudonymPrefix)
		d.line("keys: {file: %q, column: id, weight: reads, header: true, separator: comma, verbatim: true}", keyFile)
		return d.keys.file(d.traffic.ranked)
	}
	d.line("keys: {count: %d, format: %q}", d.keys.count, d.keys.format())
	return nil
}

func (d *draft) steady() {
	t := d.traffic
	if sum(t.steady) == 0 {
		return
	}
	d.line("  # Ordinary reads. Zipf exponent: %s.", t.zipfInWords())
	settings := []string{"type: zipf"}
	if d.keys.count > 0 {
		settings = append(settings, fmt.Sprintf("exponent: %.2f", t.Exponent))
	}
	d.workload("steady", t.steady, span{0, len(t.steady)}, 1, settings...)
}

func (d *draft) surges() {
	for i, s := range d.traffic.Surges {
		d.workload(fmt.Sprint("surge-", i+1), s.series, s.span, 1, "type: hot-key", fmt.Sprintf("key: %q", d.keys.ids[s.key.rank-1]))
	}
}

func (d *draft) absent() {
	t := d.traffic
	if t.NotFound.Requests == 0 {
		return
	}
	whole := span{0, len(t.absent)}
	d.line("  # The 404s, with made-up ids.")
	settings := []string{"type: enumeration"}
	if d.keys.count == 0 || d.keys.width > 0 {
		settings = append(settings, `pattern: '[1-9]\d{14}'`)
	}
	d.workload("absent-once", t.absent, whole, 1-t.NotFound.Repeated, settings...)
	if t.NotFound.Repeated < 0.01 {
		return
	}
	var ids []string
	for n := range min(t.NotFound.Keys, maxAbsentIDs) {
		ids = append(ids, strconv.Quote(d.keys.absentID(n+1)))
	}
	d.workload("absent-again", t.absent, whole, t.NotFound.Repeated, "type: hot-key", "absent: true", "keys: ["+strings.Join(ids, ", ")+"]")
}

func (d *draft) scans() {
	for i, s := range d.traffic.Scans {
		at := min(milliseconds(s.From), d.traffic.timeline.length-time.Millisecond)
		length := max(milliseconds(s.To-s.From), time.Millisecond)
		if at < d.length {
			d.line("  - {name: scan-%d, type: scan, at: %s, for: %s, rate: %s, repeat: true}", i+1, at, length, rate(float64(s.Requests)/length.Seconds()))
		}
	}
}

func milliseconds(seconds float64) time.Duration {
	return time.Duration(math.Round(seconds*1000)) * time.Millisecond
}

// workload writes one that sends the given share of a series.
func (d *draft) workload(name string, series []float64, within span, share float64, settings ...string) {
	line := d.traffic.timeline
	within.to = min(within.to, line.index(d.length)+1)
	for within.from < within.to && series[within.from] == 0 {
		within.from++
	}
	if within.from >= within.to || line.start(within.from) >= d.length {
		return
	}
	d.line("  - name: %s\n    %s", name, strings.Join(settings, "\n    "))
	if within.from > 0 {
		d.line("    at: %s", line.start(within.from))
	}
	if within.to < line.intervals {
		d.line("    for: %s", line.start(within.to)-line.start(within.from))
	}
	steps := line.steps(series, within)
	for i, step := range steps {
		level := rate(share * sum(step.of(series)) / line.seconds(step))
		if i == 0 {
			d.line("    rate: %s", level)
			if len(steps) > 1 {
				d.line("    stages:")
			}
		} else {
			d.line("      - {rate: %s, over: 0s}", level)
		}
		if i < len(steps)-1 {
			d.line("      - {rate: %s, over: %s}", level, line.start(step.to)-line.start(step.from))
		}
	}
}

// rate keeps four digits, and never uses an exponent.
func rate(perSecond float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(perSecond, 'g', 4, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64) + "/s"
}

// steps cuts a span wherever the rate changes by more than chance explains. Steps at
// their mean rates keep the number of reads, and keep a sudden rise sudden.
func (t timeline) steps(series []float64, whole span) []span {
	const maxSteps, minEvidence = 40, 10
	totals := make([]float64, len(series)+1)
	for i, count := range series {
		totals[i+1] = totals[i] + count
	}
	likelihood := func(s span) float64 {
		count := totals[s.to] - totals[s.from]
		if count <= 0 {
			return 0
		}
		return count * math.Log(count/t.seconds(s))
	}
	steps := []span{whole}
	for len(steps) < maxSteps {
		which, cut, best := -1, 0, float64(minEvidence)
		for i, s := range steps {
			for at := s.from + 1; at < s.to; at++ {
				if gain := likelihood(span{s.from, at}) + likelihood(span{at, s.to}) - likelihood(s); gain > best {
					which, cut, best = i, at, gain
				}
			}
		}
		if which < 0 {
			break
		}
		steps = slices.Replace(steps, which, which+1, span{steps[which].from, cut}, span{cut, steps[which].to})
	}
	return steps
}
