package engine

import (
	"net/http"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// presence is what the run knows of a key that it creates or deletes. The key is known to exist from
// preflight or its create's acknowledgement, until its delete is sent. The key's mu guards it.
type presence struct {
	known bool
	since time.Duration
}

// absentBefore reports whether the key did not exist before the run.
func (k *writtenKey) absentBefore() bool { return k.rank == 0 }

// swapPresence returns what was known until now.
func (k *writtenKey) swapPresence(next presence) presence {
	k.mu.Lock()
	defer k.mu.Unlock()
	previous := k.presence
	k.presence = next
	return previous
}

// existedSince reports whether the key has been known to exist ever since before the given moment.
func (k *writtenKey) existedSince(moment time.Duration) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.presence.known && k.presence.since < moment
}

// trackPresence is called as a write is sent, and its result once that has ended.
func (k *writtenKey) trackPresence(effect target.Effect) func(*results.Write) {
	var before presence
	if effect == target.Delete {
		before = k.swapPresence(presence{})
	}
	return func(w *results.Write) {
		switch {
		case effect == target.Create && w.Outcome == results.Acknowledged:
			k.swapPresence(presence{known: true, since: w.Ended})
		case effect == target.Delete && w.Outcome == results.Refused:
			k.swapPresence(before)
		}
	}
}

// judgeExistence notes whether a read that has just ended was of an existing key, and was
// told otherwise. key is nil unless the run writes it.
func (s *sender) judgeExistence(key *writtenKey) {
	o := &s.outcome
	planned := !s.run.Plan.Workloads[o.Workload].Absent
	existed := planned && len(s.request.ID) > 0
	if key != nil && key.comesAndGoes {
		existed = key.existedSince(o.Sent) && o.Ended < key.doubtedFrom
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
