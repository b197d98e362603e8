package dashboard

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile/incident"
	"github.com/cachedrill/cachedrill/workloads"
)

// minPoints is the fewest that have a shape.
const minPoints = 3

// figure reads one metric's source.
func (r *reader) figure(m *metric.Metric) (*figure, error) {
	all, err := r.open(r.Sources[m.Name])
	if err != nil {
		return nil, err
	}
	chosen, err := r.choose(all, m)
	if err != nil {
		return nil, err
	}
	f := &figure{metric: m}
	for _, s := range chosen {
		assumed, err := r.convert(s, m)
		if err != nil {
			return nil, err
		}
		if len(s.points) > 0 {
			f.series, f.assumed = append(f.series, s), cmp.Or(f.assumed, assumed)
		}
	}
	if !slices.ContainsFunc(f.series, func(s *series) bool { return len(s.points) >= minPoints }) {
		return nil, chosen[0].errorf(0, "%s has under %d values; give a longer time, or a shorter step", quoted(chosen[0].name), minPoints)
	}
	f.counter, err = r.isCounter(f)
	if err != nil {
		return nil, err
	}
	for _, s := range f.series {
		if f.counter && s.rounded.text != "" {
			return nil, s.errorf(s.rounded.line, "%s is too rounded to show how fast a counter rose; %s", metric.Quote(s.rounded.text), exportRaw)
		}
		if f.counter {
			s.points = scrapesOf(s.points)
		}
	}
	f.step = stepOf(f.series)
	if f.step < time.Millisecond || f.step > incident.MaxStep {
		return nil, chosen[0].errorf(0, "its values are %s apart; give a step from 1ms to 24h", f.step)
	}
	if m == metric.Latency {
		f.percentile = cmp.Or(r.Percentile, percentileOf(f.series[0].name), percentileOf(f.series[0].query))
		if f.percentile == 0 {
			return nil, fmt.Errorf("%s does not say which percentile it is; add one, as in --percentile 99. A mean cannot be compared", quoted(f.series[0].name))
		}
	}
	return f, r.findWindow(f)
}

func (r *reader) findWindow(f *figure) error {
	if f.counter {
		// Each scrape is a step, which may be finer than was asked for.
		f.step = max(f.step, r.Step)
		f.window, f.windowKnown, f.assumed = f.step, true, ""
		return nil
	}
	own, known := windowOf(f.series[0].query)
	if !known {
		own = r.Window
	}
	f.window, f.windowKnown = cmp.Or(own, f.step), known || r.Window > 0
	if f.window > incident.MaxStep {
		return errors.New("its range is over 24h, which leaves nothing of an incident; use a shorter one")
	}
	return nil
}

var queryRange = regexp.MustCompile(`\[((?:\d+(?:ms|[smhdw]))+)(?::\w*)?\]`)

// windowOf is the longest range in a query. That of irate() is no window: it takes the last two samples.
func windowOf(query string) (window time.Duration, known bool) {
	if strings.Contains(query, "irate(") {
		return 0, true
	}
	for _, parts := range queryRange.FindAllStringSubmatch(query, -1) {
		own, _ := model.ParseDuration(parts[1]) // what it cannot read is no range
		window = max(window, time.Duration(own))
	}
	return window, window > 0
}

var percentileName = regexp.MustCompile(`(?i)(?:^|[^a-z\d])(?:p(\d\d)\.?(\d*)|(\d\d)(?:\.(\d+))?th|quantile\W{1,3}0\.(\d\d?)(\d*))(?:$|[^a-z\d])`)

// percentileOf reads p99, p999, 99.9th, histogram_quantile(0.99 and quantile="0.5". It is 0 unless there is just one.
func percentileOf(text string) float64 {
	found := percentileName.FindAllStringSubmatch(text, -1)
	if len(found) != 1 || found[0][1]+found[0][2] == "100" {
		return 0
	}
	parts := found[0]
	whole := (parts[1] + parts[3] + parts[5] + "0")[:2]
	percentile, _ := strconv.ParseFloat(whole+"."+parts[2]+parts[4]+parts[6]+"0", 64) // it is digits
	return percentile
}

// stepOf is the usual time between values. Scrapes jitter by milliseconds, which would add up over many steps.
func stepOf(all []*series) time.Duration {
	var gaps []time.Duration
	for _, s := range all {
		for i := 1; i < len(s.points); i++ {
			gaps = append(gaps, s.points[i].at.Sub(s.points[i-1].at))
		}
	}
	slices.Sort(gaps)
	usual := gaps[(len(gaps)-1)/2]
	if whole := usual.Round(time.Second); (usual - whole).Abs() < usual/50 {
		return whole
	}
	return usual.Round(time.Millisecond)
}

// period is the time that the figure's values are about.
func (f *figure) period() Period {
	p := Period{f.series[0].points[0].at, f.series[0].points[0].at}
	for _, s := range f.series {
		p = Period{earlier(p.From, s.points[0].at), later(p.To, s.points[len(s.points)-1].at)}
	}
	if f.counter {
		return p
	}
	// A value is stamped with the end of its window.
	return Period{p.From.Add(-f.window/2 - f.step/2), p.To.Add(-f.window/2 + f.step/2)}
}

// within returns a value or NaN for each step whose middle is in the period, from the first value to the last, and the first's middle.
func (f *figure) within(p Period) (first time.Time, values []float64, err error) {
	own := f.period()
	stepsUntil := func(t time.Time) int64 {
		return int64(math.Ceil(float64(t.Sub(own.From))/float64(f.step) - 0.5))
	}
	from, to := max(stepsUntil(p.From), 0), stepsUntil(earlier(p.To, own.To))
	if to-from > incident.MaxPoints {
		return first, nil, fmt.Errorf("it has over %s steps of %s; choose the incident with --from and --to, or use a longer step", units.Count(incident.MaxPoints), f.step)
	}
	start := own.From.Add(time.Duration(from) * f.step)
	values = make([]float64, max(to-from, 0))
	present := make([]bool, len(values))
	for _, s := range f.series {
		part := f.resample(s.points, start, len(values))
		for i, value := range part {
			present[i] = present[i] || !math.IsNaN(value)
		}
		// A server that missed a scrape or two was still serving. One that is gone for longer adds nothing, as in sum().
		const missedScrapes = 4
		for i, value := range Bridged(part, missedScrapes) {
			if !math.IsNaN(value) {
				values[i] += value
			}
		}
	}
	for i := range values {
		if !present[i] {
			values[i] = math.NaN()
		} else if values[i] > incident.MaxValue {
			return first, nil, errors.New("its values are too large; check the series and its unit")
		}
	}
	for len(values) > 0 && !present[len(values)-1] {
		values = values[:len(values)-1]
	}
	skipped := max(slices.Index(present, true), 0)
	return start.Add(time.Duration(skipped)*f.step + f.step/2), values[skipped:], nil
}

// resample gives the mean of a series in each of n steps from start, or NaN.
func (f *figure) resample(points []point, start time.Time, n int) []float64 {
	sums, weights := make([]float64, n), make([]float64, n)
	steps := func(t time.Time) float64 { return float64(t.Sub(start)) / float64(f.step) }
	for i, p := range points {
		if !f.counter {
			slot := math.Floor(steps(p.at.Add(-f.window / 2)))
			if slot >= 0 && slot < float64(n) {
				sums[int(slot)] += p.value
				weights[int(slot)]++
			}
			continue
		}
		// A fall is a restart. What was counted since is not known, since the counter may be a sum of which one part restarted.
		if i == 0 || p.value < points[i-1].value {
			continue
		}
		before := points[i-1]
		from, to, rate := max(steps(before.at), 0), min(steps(p.at), float64(n)), (p.value-before.value)/p.at.Sub(before.at).Seconds()
		for slot := math.Floor(from); slot < to; slot++ {
			overlap := min(to, slot+1) - max(from, slot)
			sums[int(slot)] += rate * overlap
			weights[int(slot)] += overlap
		}
	}
	for i := range sums {
		sums[i] /= weights[i]
		if weights[i] < 0.5 {
			sums[i] = math.NaN()
		}
	}
	return sums
}

// Bridged returns the values with a straight line across each run of NaN that is no longer than longest and lies between two values.
func Bridged(values []float64, longest int) []float64 {
	bridged, last := slices.Clone(values), -1
	for i, value := range values {
		if math.IsNaN(value) {
			continue
		}
		for gap := last + 1; last >= 0 && i-last-1 <= longest && gap < i; gap++ {
			bridged[gap] = values[last] + (value-values[last])*float64(gap-last)/float64(i-last)
		}
		last = i
	}
	return bridged
}

// checkLoad refuses a load that cannot be sent, or of which too much would have to be made up.
func (r *reader) checkLoad(values []float64, step time.Duration) error {
	var missing, run int
	var peak float64
	for _, value := range values {
		if math.IsNaN(value) {
			missing, run = missing+1, run+1
			continue
		}
		if r.times.local != "" && step < time.Hour && time.Duration(run)*step == time.Hour {
			return errors.New("exactly an hour is missing, as when the clocks were put forward; name the dashboard's zone, as in --zone Europe/Berlin")
		}
		run, peak = 0, max(peak, value)
	}
	switch {
	case 2*missing > len(values):
		return fmt.Errorf("%d of its %d values are missing; choose a time that has them with --from and --to", missing, len(values))
	case peak == 0:
		return errors.New("it is 0 throughout; check the series, --from and --to")
	case peak > workloads.MaxRate:
		return fmt.Errorf("it reaches %s, over the limit of %s; if it is a total and no rate, add --unit load=%s", units.Rate(peak), units.Rate(workloads.MaxRate), counterUnit)
	}
	return nil
}
