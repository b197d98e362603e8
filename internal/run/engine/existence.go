package engine

import (
	"net/http"
	"slices"

	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// judgeExistence notes whether a read that has just ended was of an existing key, and was
// told otherwise. key is nil unless the run writes it.
func (s *sender) judgeExistence(key *writes.Key) {
	o := &s.outcome
	planned := !s.run.Plan.Workloads[o.Workload].Absent
	existed := planned && len(s.request.ID) > 0
	if key != nil && key.ComesAndGoes {
		existed = key.ExistedThroughout(o.Sent, o.Ended)
		// The request allowed for absence, so the target did not insist on a value.
		o.NoValue = existed && !o.Degraded && target.CarriesValue(s.reply.Status) && !s.request.Head &&
			!s.reply.HasValue && s.run.Plan.Reads[s.request.Route].Value
		// Nor on a status. But a workload of existing keys has earned no throttling, and no "not found" before the delete.
		if planned && (existed && s.reply.NotFound() || s.reply.Status == http.StatusTooManyRequests) {
			s.withdrawAllowance()
		}
	}
	o.Gone, o.Created = planned && !existed, existed && !planned
	o.FalseAbsent = existed && s.reply.NotFound()
	o.Found = existed && o.Fate == results.Answered && !o.FalseAbsent && !o.Degraded
}

// withdrawAllowance counts the reply's status as an error, unless the route itself expects it.
func (s *sender) withdrawAllowance() {
	o, route := &s.outcome, s.run.profile.Target.Reads[s.run.Plan.Reads[s.request.Route].Name]
	if o.Fate == results.Answered && !slices.Contains(route.Expect, s.reply.Status) {
		o.Fate, o.Cause, o.Marks = results.Unexpected, target.StatusCause(s.reply.Status), results.Marks{}
	}
}
