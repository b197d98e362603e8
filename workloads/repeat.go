package workloads

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

const (
	minEvery = 10 * time.Millisecond
	maxTimes = 10_000
)

func (w Workload) validateRepetition(duration time.Duration) error {
	switch {
	case w.Every == 0 && w.Times == 0:
		return nil
	case !w.Writes():
		return problem.At("every", "only writes repeat; remove every and times, and shape the rate with stages")
	case w.Every == 0:
		return problem.At("times", "the workload does not say how far apart they are; add every, such as every: 5s")
	case w.Times < 0 || w.Times > maxTimes:
		return problem.At("times", "%d is out of range; write a number from 1 to %s", w.Times, units.Count(maxTimes))
	case w.Every < minEvery:
		return problem.At("every", "%s is too short; write 10ms or more, or give a rate", w.Every)
	case w.For == 0 && !w.writesOnce():
		return problem.At("for", "writes at a rate must end before they begin again; add a time that is shorter than every")
	case w.For > w.Every:
		return problem.At("every", "it counts from one start to the next, and the writes take %s; write at least that", w.For)
	case len(w.Stages) > maxStages/w.Repetitions(duration):
		return problem.At("stages", "with their repetitions there are over %s; use fewer", units.Count(maxStages))
	case w.For > duration-w.At && !w.writesOnce():
		return problem.At("for", "the run ends at %s, before the first repetition would; shorten it, or lengthen the run", duration)
	case w.Times > w.timesIn(duration):
		return problem.At("times", "only %d fit into the run's %s; ask for fewer, or lengthen the run", w.timesIn(duration), duration)
	case w.Times == 0 && w.timesIn(duration) > maxTimes:
		return problem.At("every", "the writes would repeat over %s times; write a longer time, add times, or give a rate", units.Count(maxTimes))
	}
	return nil
}

// timesIn is how many repetitions fit into a run, each for its whole length.
func (w Workload) timesIn(duration time.Duration) int {
	room := duration - w.At - max(w.For, 1)
	return int(min(max(room/w.Every, 0), maxTimes)) + 1
}

// Repetitions is how often the workload happens in a run: once, unless it has Every.
func (w Workload) Repetitions(duration time.Duration) int {
	switch {
	case w.Every <= 0:
		return 1
	case w.Times > 0:
		return min(w.Times, w.timesIn(duration))
	}
	return w.timesIn(duration)
}

// repeated turns the schedule of one repetition into that of all.
func (s schedule) repeated(every time.Duration, times int) schedule {
	once := s.curve
	for i := 1; i < times && len(once) > 0; i++ {
		shift, end := time.Duration(i)*every, s.curve[len(s.curve)-1].to
		s.curve = s.curve.then(end, s.from+shift-end, s.from+shift, 0, 0)
		for _, r := range once {
			s.curve = s.curve.then(r.from+shift, r.to-r.from, r.to+shift, r.rate, r.rateAt(r.to))
		}
	}
	s.every, s.times = every, int64(times)
	s.to += time.Duration(times-1) * every
	s.exactly *= s.times
	return s
}
