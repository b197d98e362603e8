package engine

import (
	"cmp"
	"slices"

	"github.com/cachedrill/cachedrill/internal/clock"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// readBack follows an acknowledged write with its workload's read, from the same sender.
// It is never repeated: a second try would hide what the writer saw at first.
func (s *sender) readBack(key *writtenKey, w *results.Write) {
	r := s.run
	name := r.Plan.Workloads[w.Workload].ReadBack
	if name == "" || w.Outcome != results.Acknowledged {
		return
	}
	config := r.profile.Target
	if !w.Version.Known && config.NeedsOf(name, r.profile.TargetInputs()).Version {
		w.ReadBack = &results.Readout{Sent: w.Ended, Ended: w.Ended, Problem: "not sent, since the write's reply had no version"}
	} else {
		request := s.request
		request.Query = nil
		request.Route, request.Write, request.Version = slices.Index(config.ReadNames(), name), false, w.Version.Number
		w.ReadBack = new(key.look(r.clock, r.world.Target, &request))
	}
	r.recorder.Write(*w)
}

// look sends one read that counts in no workload. To it "not found" is a value like any other.
func (k *writtenKey) look(c clock.Clock, to target.Target, request *target.Request) results.Readout {
	var reply target.Reply
	request.AllowAbsence()
	look := results.Readout{Sent: c.Now()}
	to.Do(request, &reply)
	look.Ended, look.Hit = c.Now(), reply.Hit
	switch {
	case reply.NotFound():
		look.Value.Absent = true
	case reply.Degraded:
		look.Problem = "the answer was degraded"
	case reply.Fate != results.Answered || !reply.HasValue:
		look.Problem = cmp.Or(reply.Cause, "the reply had no value")
	default:
		look.Value, look.Version = results.NewValue(string(reply.Value)), reply.Version
	}
	look.Original = look.Problem == "" && slices.Contains(k.before, look.Value)
	return look
}

// noteBefore keeps what a preflight read showed.
func (k *writtenKey) noteBefore(reply *target.Reply) {
	if k.absentBefore() {
		k.before = append(k.before, results.Value{Absent: true})
	} else {
		k.before = append(k.before, results.NewValue(string(reply.Value)))
	}
}
