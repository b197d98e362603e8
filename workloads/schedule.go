package workloads

import (
	"fmt"
	"math"
	"sort"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
)

// schedule is a workload's timing within one run.
type schedule struct {
	from, to time.Duration
	// curve is empty for a closed loop and for writes without a rate.
	curve curve
	// exactly is the number of requests after which the workload is done, or 0 if time ends it.
	exactly int64
	// times is the number of repetitions, which start every so long. The other fields cover them all.
	times int64
	every time.Duration
}

func (w Workload) schedule(catalog *Catalog, duration time.Duration, scale float64) schedule {
	s := schedule{from: min(w.At, duration), to: duration}
	if w.For > 0 || w.writesOnce() {
		s.to = s.from + min(w.For, duration-s.from)
	}
	switch {
	case w.writesOnce():
		s.exactly = w.writtenCount()
	case w.timed():
		s.curve = w.survey.loggedCurve(s.from, s.to, w.scaleBy(scale))
		if len(s.curve) > 0 {
			s.to = s.curve[len(s.curve)-1].to
		}
	case w.ClosedLoop():
		s.exactly = w.listLength(catalog)
	default:
		s.curve = w.curve(s.from, s.to, scale)
		length := w.listLength(catalog)
		if length == 0 {
			break
		}
		if whole, finishes := s.curve.upTo(float64(length)); finishes {
			s.curve, s.to, s.exactly = whole, whole[len(whole)-1].to, length
		}
	}
	return s.repeated(w.Every, w.Repetitions(duration))
}

func (w Workload) curve(from, to time.Duration, scale float64) curve {
	scale = w.scaleBy(scale)
	var c curve
	rate := float64(w.Rate) * scale
	for _, stage := range w.Stages {
		next := float64(stage.Rate) * scale
		c = c.then(from, stage.Over, to, rate, next)
		from, rate = from+min(stage.Over, to-from), next
	}
	return c.then(from, to-from, to, rate, rate)
}

// scaleBy is the factor that a run's scale puts on this workload's rates.
func (w Workload) scaleBy(scale float64) float64 {
	if w.Writes() || scale == 0 {
		return 1
	}
	return scale
}

// Span returns when the workload starts and ends. A scan at a rate ends when it
// is done. Writes without a rate take no time unless they are given For. The span covers all repetitions.
func (w Workload) Span(catalog *Catalog, duration time.Duration, scale float64) (from, to time.Duration) {
	s := w.schedule(catalog, duration, scale)
	return s.from, s.to
}

// Expected returns the mean number of requests that are due from from up to, but
// not including, to. It is 0 for a closed loop, whose rate only the target decides.
func (w Workload) Expected(catalog *Catalog, duration time.Duration, scale float64, from, to time.Duration) float64 {
	if w.timed() {
		// This is asked for every interval, so it does without a curve of its own.
		rate, end := w.survey.rate, w.end(duration)
		return w.scaleBy(scale) * max(0, rate.countAt(min(to, end)-w.At)-rate.countAt(from-w.At))
	}
	s := w.schedule(catalog, duration, scale)
	if w.writesOnce() {
		return float64(max(0, s.spreadBefore(to)-s.spreadBefore(from)))
	}
	return max(0, s.curve.countAt(to)-s.curve.countAt(from))
}

// Warnings says where a valid workload will do less than its type suggests.
func (w Workload) Warnings(catalog *Catalog, duration time.Duration, scale float64) []string {
	s := w.schedule(catalog, duration, scale)
	requests := s.curve.total()
	say := func(format string, args ...any) []string {
		return []string{fmt.Sprintf("workload %s ", w.Name) + fmt.Sprintf(format, args...)}
	}
	about := units.Count(int64(math.Round(requests)))
	switch {
	case w.survey != nil:
		return w.replayWarnings(s, duration)
	case len(s.curve) == 0:
		return nil
	case w.scansOnce() && s.exactly == 0:
		return say("has time for only about %s of the %s keys; raise its rate or give it longer to scan them all",
			about, units.Count(catalog.Len()))
	case w.Type == Enumeration && requests > float64(w.roomToEnumerate(catalog)):
		return say("asks for about %s ids, but the format has room for only %s that do not exist; the rest will have more digits",
			about, units.Count(w.roomToEnumerate(catalog)))
	case w.Arrivals != Even && s.exactly == 0 && requests < fewRequests:
		return say("expects only %s requests, and by chance may send none; raise its rate or set arrivals: even", units.Number(requests))
	}
	return nil
}

// With fewer Poisson arrivals expected than this, there are none in about 1% of runs or more.
const fewRequests = 5

// PeakRate returns the highest rate that the workloads reach together. Closed
// loops and writes without a rate have none, and are left out.
func PeakRate(list []Workload, catalog *Catalog, duration time.Duration, scale float64) float64 {
	curves := make([]curve, len(list))
	for i, w := range list {
		curves[i] = w.schedule(catalog, duration, scale).curve
	}
	// The sum is linear between corners, so it peaks just before or just after one.
	sum := func(inside, corner time.Duration) (rate float64) {
		for _, c := range curves {
			if r := c.around(inside); r != nil {
				rate += r.rateAt(corner)
			}
		}
		return rate
	}
	var peak float64
	for _, c := range curves {
		for _, r := range c {
			peak = max(peak, sum(r.from, r.from), sum(r.to-1, r.to))
		}
	}
	return peak
}

// curve is a rate over time: ramps that follow each other without a gap.
type curve []ramp

// ramp is a stretch of time, never empty, over which the rate changes linearly.
type ramp struct {
	from, to time.Duration
	// rate holds at from, and changes by slope every second.
	rate, slope float64
	// before and after count the requests expected up to from and up to to.
	before, after float64
}

func (r *ramp) rateAt(t time.Duration) float64 { return r.rate + r.slope*(t-r.from).Seconds() }

func (r *ramp) countAt(t time.Duration) float64 {
	return r.before + (r.rate+r.rateAt(t))/2*(t-r.from).Seconds()
}

// timeOf is the inverse of countAt.
func (r *ramp) timeOf(count float64) time.Duration {
	n := count - r.before
	if n <= 0 {
		return r.from
	}
	// This form of the root of rate*t + slope*t²/2 = n keeps its precision as the slope nears 0.
	seconds := 2 * n / (r.rate + math.Sqrt(max(0, r.rate*r.rate+2*r.slope*n)))
	return r.from + time.Duration(math.Round(min(seconds*float64(time.Second), float64(r.to-r.from))))
}

// then adds a ramp between two rates that lasts over, or until end if that is sooner.
func (c curve) then(from, over, end time.Duration, opening, closing float64) curve {
	if over <= 0 || from >= end {
		return c
	}
	r := ramp{from: from, to: from + min(over, end-from), rate: opening, slope: (closing - opening) / over.Seconds(), before: c.total()}
	r.after = r.countAt(r.to)
	return append(c, r)
}

func (c curve) total() float64 {
	if len(c) == 0 {
		return 0
	}
	return c[len(c)-1].after
}

// around returns the ramp that holds t, or nil.
func (c curve) around(t time.Duration) *ramp {
	i := sort.Search(len(c), func(i int) bool { return c[i].to > t })
	if i == len(c) || t < c[i].from {
		return nil
	}
	return &c[i]
}

// countAt is the number of requests expected before t.
func (c curve) countAt(t time.Duration) float64 {
	if len(c) == 0 || t <= c[0].from {
		return 0
	}
	if r := c.around(t); r != nil {
		return r.countAt(t)
	}
	return c.total()
}

// upTo ends the curve when count requests are expected, and reports whether it gets that far.
func (c curve) upTo(count float64) (curve, bool) {
	for i, r := range c {
		if r.after*(1+roundingError) >= count {
			r.to, r.after = max(r.timeOf(count), r.from+1), count
			return append(c[:i:i], r), true
		}
	}
	return c, false
}

// roundingError is the relative error allowed in a count. Without it, 6/m for
// 30s would expect 3.0000000000000004 requests and so send a fourth.
const roundingError = 1e-14
