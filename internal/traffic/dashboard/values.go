package dashboard

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile/incident"
	"github.com/cachedrill/cachedrill/internal/traffic/keyfile"
)

// unit turns a number into seconds, a ratio from 0 to 1 or a rate per second. The zero value is no unit.
type unit struct {
	kind   metric.Unit
	factor float64
}

// counterUnit is the word in --unit for a total that only grows.
const counterUnit = "counter"

var namedUnits = map[string]unit{
	"%": {metric.Ratio, 0.01}, "percent": {metric.Ratio, 0.01}, "fraction": {metric.Ratio, 1}, "percentunit": {metric.Ratio, 1},
	"ns": {metric.Seconds, 1e-9}, "us": {metric.Seconds, 1e-6}, "µs": {metric.Seconds, 1e-6}, "μs": {metric.Seconds, 1e-6},
	"ms": {metric.Seconds, 1e-3}, "milliseconds": {metric.Seconds, 1e-3}, "s": {metric.Seconds, 1}, "sec": {metric.Seconds, 1}, "seconds": {metric.Seconds, 1},
	"min": {metric.Seconds, 60}, "mins": {metric.Seconds, 60}, "hour": {metric.Seconds, 3600}, "hours": {metric.Seconds, 3600},
}

var (
	// rateUnit is Grafana's req/s or ops/m, and a user's /5m.
	rateUnit = regexp.MustCompile(`^(req|reqs|requests|ops|op|c|rd|wr|io|evt|msg|rec|rows|q|queries|reads)? ?/ ?(\d*)(s|sec|m|min|h)$`)
	// shortRateUnit is how older Grafanas wrote those: reqps, ops, rpm.
	shortRateUnit = regexp.MustCompile(`^(?:req|r|o|io|c|w|q|t)p([sm])$`)
)

func unitNamed(name string) (unit, bool) {
	name = strings.ToLower(name)
	per := ""
	if parts := rateUnit.FindStringSubmatch(name); parts != nil {
		per = cmp.Or(parts[2], "1") + parts[3][:1]
	} else if parts := shortRateUnit.FindStringSubmatch(name); parts != nil {
		per = "1" + parts[1]
	}
	if period, err := time.ParseDuration(per); err == nil && period > 0 {
		return unit{metric.PerSecond, 1 / period.Seconds()}, true
	}
	u, known := namedUnits[name]
	return u, known
}

var (
	decimalMarks = map[string]byte{"point": '.', "comma": ','}
	// printedValue has the number, the multiplier of Grafana's short and throughput formats, and the unit.
	printedValue = regexp.MustCompile(`^\+?([\d.,](?:[\d.,'’ ]*\d)?(?:[eE][+-]?\d+)?) ?(?:(K|k|Mil|M|Bil|B|G)\b)? ?(.*)$`)
	multipliers  = map[string]float64{"": 1, "K": 1e3, "k": 1e3, "M": 1e6, "Mil": 1e6, "B": 1e9, "Bil": 1e9, "G": 1e9}
	// gapValue is what exports have for no value. A ratio or a quantile of nothing is NaN or infinite.
	gapValue = regexp.MustCompile(`(?i)^(null|undefined|none|#?n/?a|no data|[-–—]|#DIV/0!|(nan|[+-]?(inf|infinity|∞))( ?\S+)?)$`)
)

// reading is a cell as a number, in the unit that the cell itself names, if any.
type reading struct {
	cell
	number float64
	unit   unit
}

// readings parses a series' cells in order of time, without the gaps.
func (r *reader) readings(s *series, m *metric.Metric) ([]reading, error) {
	mark, err := r.decimalMark(s)
	if err != nil {
		return nil, err
	}
	var all []reading
	for _, c := range s.cells {
		text := plainSpaces(c.text)
		if gapValue.MatchString(text) {
			continue
		}
		parts := printedValue.FindStringSubmatch(text)
		if parts == nil {
			return nil, s.errorf(c.line, "%s is not a number from 0 up; mend it, or choose another series with --series", metric.Quote(c.text))
		}
		number, valid := keyfile.ParseNumber(parts[1], mark)
		own, known := unitNamed(parts[3])
		switch {
		case !valid:
			return nil, s.errorf(c.line, "%s is not a number with the decimal mark %q; write all numbers in one way, or check --decimal", metric.Quote(c.text), mark)
		case parts[3] != "" && (!known || own.kind != m.Units[0]):
			return nil, s.errorf(c.line, "%s is not in a unit of %s; check that this is the right panel, or %s and add --unit", metric.Quote(c.text), m.Name, exportRaw)
		}
		if parts[2] != "" {
			s.rounded = c
		}
		all = append(all, reading{c, number * multipliers[parts[2]], own})
	}
	slices.SortStableFunc(all, func(a, b reading) int { return a.at.Compare(b.at) })
	for i := 1; i < len(all); i++ {
		if a, b := all[i-1], all[i]; a.at.Equal(b.at) && (a.number != b.number || a.unit != b.unit) {
			return nil, s.errorf(b.line, "%s has two values for one time, as when a spreadsheet has dropped the seconds or the clocks were put back; %s, and leave it as it is",
				quoted(s.name), exportRaw)
		}
	}
	return slices.CompactFunc(all, func(a, b reading) bool { return a.at.Equal(b.at) }), nil
}

// decimalMark takes the mark from the first number that can be read in only one way.
func (r *reader) decimalMark(s *series) (byte, error) {
	if mark := cmp.Or(s.mark, decimalMarks[r.Decimal]); mark != 0 {
		return mark, nil
	}
	var doubt error
	for _, c := range s.cells {
		parts := printedValue.FindStringSubmatch(plainSpaces(c.text))
		if parts == nil || !strings.ContainsAny(parts[1], ".,") {
			continue
		}
		withPoint, fitsPoint := keyfile.ParseNumber(parts[1], '.')
		withComma, fitsComma := keyfile.ParseNumber(parts[1], ',')
		switch {
		case !fitsComma:
			return '.', nil
		case !fitsPoint:
			return ',', nil
		case s.likelyMark == 0 && doubt == nil:
			doubt = s.errorf(c.line, "%s could be %v or %v; add --decimal point for the first, or --decimal comma for the second", metric.Quote(c.text), withPoint, withComma)
		}
	}
	return '.', doubt
}

var (
	// unitInName is a heading's last word in brackets, or the end of a metric's name.
	unitInName = regexp.MustCompile(`[(\[]([^()\[\]\d]+)[)\]]$|_(seconds|milliseconds)(?:_bucket)?\b`)
	unitFlags  = map[metric.Unit]string{
		metric.PerSecond: "/s, /m, a time such as /5m, or " + counterUnit, metric.Ratio: "percent or fraction", metric.Seconds: "s, ms, us or ns",
	}
)

// bareUnit is the unit of the numbers that name none. assumed is set if only their size or custom speaks for it.
func (r *reader) bareUnit(s *series, m *metric.Metric, all []reading) (u unit, assumed string, err error) {
	kind := m.Units[0]
	if stated := r.Units[m.Name]; stated != "" {
		u, _ = unitNamed(stated)
		if stated == counterUnit {
			u = unit{metric.PerSecond, 1}
		}
		if u.kind != kind {
			return u, "", fmt.Errorf("--unit %s cannot be %q; give %s", m.Name, stated, unitFlags[kind])
		}
		return u, "", nil
	}
	bare := slices.DeleteFunc(slices.Clone(all), func(v reading) bool { return v.unit.kind != "" || v.number == 0 })
	if len(bare) == 0 {
		return unit{kind, 1}, "", nil
	}
	// A query that multiplies may have changed the unit that its metric names.
	if parts := unitInName.FindStringSubmatch(s.query); parts != nil && !strings.Contains(s.query, "*") {
		u, _ = unitNamed(parts[1] + parts[2])
		if u.kind == kind {
			return u, "", nil
		}
	}
	top := slices.MaxFunc(bare, func(a, b reading) int { return cmp.Compare(a.number, b.number) })
	ask := func(doubt string) error {
		return s.errorf(top.line, "%s %s; add --unit %s= with %s", metric.Quote(top.text), doubt, m.Name, unitFlags[kind])
	}
	switch {
	case slices.ContainsFunc(all, func(v reading) bool { return v.unit.kind != "" }):
		return unit{}, "", ask("has no unit, unlike other values")
	case kind == metric.PerSecond && strings.Contains(s.query, "increase("):
		return unit{}, "", ask("is an increase, and so no rate per second")
	case kind == metric.PerSecond && strings.Contains(s.query, "rate(") && !strings.Contains(s.query, "*"):
		return unit{kind, 1}, "", nil
	case kind == metric.PerSecond:
		return unit{kind, 1}, "per second", nil
	case kind == metric.Seconds:
		return unit{}, "", ask("may be seconds or milliseconds")
	case top.number > 2:
		return namedUnits["percent"], "percentages", nil
	case m == metric.HitRatio && top.number > 0.1 && top.number <= overshoot:
		return namedUnits["fraction"], "fractions of 1", nil
	}
	return unit{}, "", ask("may be a fraction of 1 or a percentage")
}

// overshoot is how far above 1 a ratio of two estimated rates may come out.
const overshoot = 1.05

// convert fills in a series' points, in the metric's unit.
func (r *reader) convert(s *series, m *metric.Metric) (assumed string, err error) {
	all, err := r.readings(s, m)
	if err != nil {
		return "", err
	}
	bare, assumed, err := r.bareUnit(s, m, all)
	if err != nil {
		return "", err
	}
	var top float64
	for _, v := range all {
		value := v.number * cmp.Or(v.unit, bare).factor
		switch {
		case m.Units[0] == metric.Ratio && value > overshoot:
			return "", s.errorf(v.line, "%s is over 100%%; check that the series is a ratio, and its unit in the panel or in --unit", metric.Quote(v.text))
		case m.Units[0] == metric.Ratio:
			value = min(value, 1)
		case math.IsInf(value, 0), m.Units[0] == metric.Seconds && value > incident.MaxStep.Seconds():
			return "", s.errorf(v.line, "%s is too large for %s; check the series and its unit", metric.Quote(v.text), m.Name)
		}
		s.points, top = append(s.points, point{v.at, value}), max(top, value)
	}
	if m == metric.HitRatio && top > 0 && top <= 0.01 && r.Units[m.Name] == "" {
		return "", s.errorf(all[0].line, "no hit ratio is over 1%%, as when a panel shows 0.95 as 0.95%%; %s, or add --unit %s=percent if it is right", exportRaw, m.Name)
	}
	return assumed, nil
}
