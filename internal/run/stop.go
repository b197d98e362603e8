package run

import (
	"sync/atomic"

	"github.com/cachedrill/cachedrill/internal/base/clock"
)

// Stop ends a run early. The faults are still undone, the keys restored and the recording closed.
type Stop struct {
	event  clock.Event
	reason atomic.Pointer[StopReason]
}

// StopReason says why a run was stopped.
type StopReason struct {
	Text string
	// PastLimit is set if an abort rule found the target past its limit.
	PastLimit bool
}

// NewStop returns a Stop for a run on c.
func NewStop(c clock.Clock) *Stop { return &Stop{event: c.NewEvent()} }

// Fire stops the run. Only the first reason is kept.
func (s *Stop) Fire(reason string) { s.FireFor(StopReason{Text: reason}) }

// FireFor is Fire for a reason that may come from an abort rule.
func (s *Stop) FireFor(reason StopReason) {
	s.reason.CompareAndSwap(nil, &reason)
	s.event.Fire()
}

// Fired reports whether the run has been stopped.
func (s *Stop) Fired() bool { return s.event.Fired() }

// Event is for tasks that wait for the stop.
func (s *Stop) Event() clock.Event { return s.event }

// Reason is empty until the run has been stopped.
func (s *Stop) Reason() StopReason {
	if reason := s.reason.Load(); reason != nil {
		return *reason
	}
	return StopReason{}
}
