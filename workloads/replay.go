package workloads

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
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
		return problem.At("speed", "a list of keys has no timing to speed up; remove this key, and set rate")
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
