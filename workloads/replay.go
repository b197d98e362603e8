package workloads

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/traffic/logs"
)

const minReplaySpeed, maxReplaySpeed = 0.001, 100_000

// timed reports whether the workload takes its timing from a log.
func (w Workload) timed() bool { return w.survey != nil && w.survey.stats.Timed }

func (w Workload) validateSpeed() error {
	if !(w.Speed >= minReplaySpeed && w.Speed <= maxReplaySpeed) {
		return problem.At("speed", "%v is out of range; write a number from %v to %d, such as 2 for twice as fast", w.Speed, minReplaySpeed, maxReplaySpeed)
	}
	return nil
}

// validateReplay leaves a list of keys to the rules for any rate.
func (w Workload) validateReplay() error {
	const ownTiming = "the log has its own timing; remove this key, and use speed or --scale for more load"
	switch {
	case w.survey == nil:
		return problem.At("log", "it has not been read; call ReadLog first")
	case !w.timed() && w.Speed != 1:
		return problem.At("speed", "a list has no timing to speed up; remove this key, and set rate")
	case !w.timed():
	case w.Rate != 0:
		return problem.At("rate", ownTiming)
	case len(w.Stages) > 0:
		return problem.At("stages", ownTiming)
	case w.Connections != 0:
		return problem.At("connections", ownTiming)
	case w.Arrivals == Even:
		return problem.At("arrivals", ownTiming)
	}
	return nil
}

// loggedCurve is the log's rate over time, for a replay that runs between two times.
func (s *survey) loggedCurve(from, to time.Duration, scale float64) curve {
	c := make(curve, 0, len(s.rate))
	for _, r := range s.rate {
		c = c.then(from+r.from, r.to-r.from, to, r.rate*scale, r.rate*scale)
	}
	return c
}

// NoPageShare is the share of a replay's requests that have NoPage set.
func (w Workload) NoPageShare() float64 {
	if w.survey == nil {
		return 0
	}
	return float64(w.survey.noPages) / float64(w.survey.reads)
}

// ReachesLogEnd reports whether a replay at its log's own timing has time for all of it.
func (w Workload) ReachesLogEnd() bool { return w.timed() && w.survey.inTime == w.survey.reads }

// Samples returns the few requests of a replay that are best for trying its route.
func (w Workload) Samples() []Request {
	for i := 0; w.survey != nil && i < len(w.survey.samples); i++ {
		if len(w.survey.samples[i]) > 0 {
			return w.survey.samples[i]
		}
	}
	return nil
}

// DescribeLog says what a replay's log holds. It is empty for any other workload.
func (w Workload) DescribeLog() string {
	s := w.survey
	if s == nil {
		return ""
	}
	text := fmt.Sprintf("%s log, %s lines, %s reads", strings.Join(s.stats.Formats, " and "), units.Count(s.stats.Lines), units.Count(s.reads))
	if w.timed() {
		text += fmt.Sprintf(" over %s from %s", units.Duration(s.length), s.began.UTC().Format(time.DateTime+" MST"))
	}
	text += fmt.Sprintf("; %s with a key", units.Count(s.reads-s.keyless))
	if s.noPages > 0 {
		text += fmt.Sprintf(", %s that found no page", units.Count(s.noPages))
	}
	return text
}

func (w Workload) replayWarnings(planned schedule, duration time.Duration) (warnings []string) {
	s := w.survey
	say := func(when bool, format string, args ...any) {
		if when {
			warnings = append(warnings, fmt.Sprintf("workload %s ", w.Name)+fmt.Sprintf(format, args...))
		}
	}
	for _, skip := range s.stats.Skipped {
		say(true, "skips %s of the log's lines: %s (the first is %s:%d)", units.Count(skip.Count), skip.Reason, skip.File, skip.FirstLine)
	}
	say(s.stats.NoStatus, "finds no status in its log, so a request that was a 404 then is an error now; in a JSON log, name its key under fields")
	say(s.stats.Late > 0, "found %s of the log's lines further out of order than its window, and cannot keep their timing; raise reorder", units.Count(s.stats.Late))
	say(s.stats.Narrowed > 0, "has too many lines for its reorder window, which was narrowed to %s", units.Duration(s.stats.Narrowed))
	say(s.unusable > 0, "leaves out %s of the log's reads, which are not for a key's page; check pattern if that is too many", units.Count(s.unusable))
	say(s.keyless > 0, "finds no key in %s of its %s paths, so stale_window learns nothing from those; set pattern, or leave them out with include",
		units.Count(s.keyless), units.Count(s.reads))
	say(s.strangers > 0, "has %s reads of ids that are not among the keys; check pattern, or leave out keys to take them from the log", units.Count(s.strangers))

	end := w.end(duration)
	// A log is hardly ever as long as the run to the second.
	const slack = time.Second
	switch {
	case w.timed() && s.inTime < s.reads:
		say(true, "has time for only %s of the log's %s reads, which take %s; lengthen it, raise speed, or choose a part with from and to",
			units.Count(s.inTime), units.Count(s.reads), units.Duration(w.compress(s.length)))
	case !w.timed() && planned.exactly == 0:
		say(true, "has time for only about %s of the list's %s keys; raise its rate or give it longer",
			units.Count(int64(math.Round(planned.curve.total()))), units.Count(s.reads))
	default:
		say(planned.to+slack < end, "reaches the end of its log at %s, and sends nothing from then to %s; shorten the run, or give it a longer log",
			units.Moment(planned.to), units.Moment(end))
	}
	return warnings
}

// Logged is when a replay's first and last reads were logged. Both are zero unless it is of a log with times.
func (w Workload) Logged() (from, to time.Time) {
	if !w.timed() {
		return from, to
	}
	return w.survey.began, w.survey.began.Add(w.survey.length)
}

// end is when time runs out for the workload.
func (w Workload) end(duration time.Duration) time.Duration {
	if w.For > 0 && w.For < duration-w.At {
		return w.At + w.For
	}
	return duration
}

// compress turns time in the log into time in the run.
func (w Workload) compress(logged time.Duration) time.Duration {
	const beyondAnyRun = 1 << 62
	return time.Duration(min(float64(logged)/w.Speed, beyondAnyRun))
}

const (
	// maxRateSteps bounds the steps of a log's rate over time, which last a second if that fits.
	maxRateSteps = 4000
	samplesKept  = 3
)

// LogOptions is what a replay needs to know of the run before it reads its log.
type LogOptions struct {
	Duration time.Duration
	Seed     uint64
	// Catalog has the profile's keys. If it is nil, Census is told of the log's.
	Catalog *Catalog
	Census  *Census
	// RoutePattern finds the id in a path, unless the workload has a pattern of its own.
	RoutePattern string
	// KeysOnly is for a target that serves only the route's own pages: ids go through the route, and other paths are left out.
	KeysOnly bool
}

// survey is what the first pass over a log found. It does not change afterwards.
type survey struct {
	source logSource
	stats  logs.Stats
	began  time.Time
	// length is the time from the first read to the last, as logged.
	length time.Duration
	// reads counts the requests that the log gives, and the other counts are parts of it.
	reads, inTime, noPages, keyless, strangers int64
	// unusable counts the logged reads that give no request.
	unusable int64
	// rate runs from the replay's start, at its speed and a scale of 1.
	rate curve
	// sums has a checksum for each batch, which the second pass must find again.
	sums []uint32
	// samples has pages of keys, other pages, and requests that found no page.
	samples [3][]Request
}

// ReadLog goes through a replay's log once, to plan the run. It must come before the other methods.
func (w *Workload) ReadLog(options LogOptions) error {
	source := logSource{config: w.Log, seed: options.Seed, catalog: options.Catalog, keysOnly: options.KeysOnly}
	source.config.Pattern = w.Pattern
	var problems problem.List
	problems.Add("", source.config.Validate())
	problems.Add("", w.validateSpeed())
	if err := problems.Err(); err != nil {
		return err
	}
	if w.Pattern == "" && options.RoutePattern != "" && source.hasPaths() {
		source.config.Pattern = options.RoutePattern
	}
	s := &survey{source: source}
	if err := s.take(*w, options); err != nil {
		if _, keyed := errors.AsType[*problem.Problem](err); keyed {
			return err
		}
		return problem.Under("log", err)
	}
	switch {
	case s.reads == 0 && s.unusable > 0:
		return problem.At("pattern", `none of the log's %s reads is for a key's page; say where the id is, as in pattern: "/products/${id}"`, units.Count(s.unusable))
	case s.reads == 0:
		return problem.At("log", "none of its %s lines is a read to replay; check from, to and the filters", units.Count(s.stats.Lines))
	case w.Pattern != "" && s.keyless == s.reads:
		return problem.At("pattern", "it matches none of the log's %s paths; correct it, or remove it", units.Count(s.reads))
	}
	w.survey = s
	return nil
}

func (s *survey) take(w Workload, options LogOptions) error {
	pass, err := s.source.open()
	if err != nil {
		return err
	}
	defer pass.reader.Close()
	room := max(w.end(options.Duration)-w.At, 0)
	step := time.Second * (room/time.Second/maxRateSteps + 1)
	var counts []int64
	for b := new(batch); pass.fill(b); {
		s.sums = append(s.sums, b.sum)
		for i := range b.requests {
			request := &b.requests[i]
			s.note(request, options)
			if due := w.compress(request.Due); due < room {
				for len(counts) <= int(due/step) {
					counts = append(counts, 0)
				}
				counts[due/step]++
				s.inTime++
			}
		}
	}
	for i, count := range counts {
		from := step * time.Duration(i)
		rate := float64(count) / min(step, room-from).Seconds()
		s.rate = s.rate.then(from, step, room, rate, rate)
	}
	s.stats, s.began, s.unusable = pass.reader.Stats(), pass.began, pass.unusable
	return pass.reader.Err()
}

func (s *survey) note(request *Request, options LogOptions) {
	s.reads++
	s.length = request.Due
	keyed := len(request.ID) > 0
	kind := 1
	switch {
	case request.NoPage != 0:
		kind = 2
		s.noPages++
	case keyed && !request.Head:
		kind = 0
	}
	if len(s.samples[kind]) < samplesKept {
		var sample Request
		sample.copy(request)
		s.samples[kind] = append(s.samples[kind], sample)
	}
	switch {
	case !keyed:
		s.keyless++
	case options.Catalog == nil && request.NoPage == 0:
		options.Census.add(request.ID)
	case options.Catalog != nil && request.Rank == 0 && (request.NoPage == 0 || request.guessed):
		s.strangers++
	}
}
