package results

import (
	"errors"
	"slices"
	"time"
)

// longestPlan is beyond the longest run that a profile can ask for.
const longestPlan = 31 * 24 * time.Hour

var errImplausible = errors.New("it has a time or a count that no run can have; use an untouched copy of the recording, or run again")

// plausible keeps out figures that would overflow a sum, or size a table beyond memory.
// The checksum does not: a killed run's recording has none.
func (r record) plausible() bool {
	return ifSet(r.Plan, (*Plan).plausible) && ifSet(r.Cell, (*Cell).plausible) &&
		ifSet(r.Sample, func(s *Sample) bool { return inRun(s.At, s.Took) }) &&
		ifSet(r.Step, func(s *Step) bool { return inRun(s.Began, s.Lag, s.ConfirmedAt, s.UndoneAt, s.RecoveredAt) }) &&
		ifSet(r.Write, func(w *Write) bool { return inRun(w.Due, w.Sent, w.Ended, w.Lag) }) &&
		ifSet(r.Sighting, func(s *Sighting) bool {
			return countable(s.Count, s.Hits, s.Misses) &&
				datable(s.FirstSent, s.FirstEnd, s.LastSent, s.LeaderLastSent, s.Replaced, s.Resumed, s.LastMissSent, s.LastMissEnd)
		}) &&
		ifSet(r.Leak, func(l *Leak) bool {
			return countable(l.Count, l.Hits, l.Misses, l.InHeaders) && datable(l.First, l.Last)
		}) &&
		ifSet(r.HotKeys, func(h *HotKeys) bool { return inRun(h.Span.From, h.Span.To) }) &&
		ifSet(r.Worker, func(w *Worker) bool { return datable(w.Uncertainty, w.StartedLate, w.Reached) }) &&
		ifSet(r.End, func(e *End) bool { return inRun(e.At) })
}

// ifSet holds of a field that is not set.
func ifSet[T any](field *T, holds func(*T) bool) bool { return field == nil || holds(field) }

func inRun(times ...time.Duration) bool {
	return slices.Min(times) >= -longestPlan && slices.Max(times) <= longestPlan
}

func (p *Plan) plausible() bool {
	return inRun(p.Duration) && p.Tick <= time.Hour && (p.Tick <= 0 || p.Tick >= time.Millisecond) && len(p.Rules) <= MostRules &&
		!slices.ContainsFunc(p.Workloads, func(w Workload) bool { return !datable(w.Span.From, w.Span.To) }) &&
		!slices.ContainsFunc(p.Steps, func(s PlannedStep) bool { return !datable(s.Span.From, s.Span.To, s.Recover, s.Lag) }) &&
		!slices.ContainsFunc(p.Signals, func(s Signal) bool { return !datable(s.Resolution) })
}

func (c *Cell) plausible() bool {
	for _, n := range c.Causes {
		if !countable(n) {
			return false
		}
	}
	return c.At >= 0 && inRun(c.At) && datable(c.Latency.Max, c.Service.Max, c.Lag.Max) &&
		countable(c.Due, c.Sent, c.Dropped, c.Lost, c.Late, c.Timeouts, c.Failed, c.Unexpected, c.Hits, c.Degraded,
			c.HitField, c.DegradedField, c.NoValue, c.Found, c.FalseAbsent, c.Gone, c.Created,
			c.Privacy.Searched, c.Privacy.Unreadable, c.Privacy.Leaks, c.Privacy.Chances)
}
