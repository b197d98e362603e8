package engine

import (
	"sync/atomic"

	"github.com/cachedrill/cachedrill/internal/base/clock"
)

// Stop ends a run early. The faults are still undone, the keys restored and the recording closed.
type Stop struct {
	event  clock.Event
	reason atomic.Pointer[stopReason]
}

type stopReason struct {
	words string
	// pastLimit is set if an abort rule found the target past its limit.
	pastLimit bool
}

// NewStop returns a Stop for a run on c.
func NewStop(c clock.Clock) *Stop { return &Stop{event: c.NewEvent()} }

// Fire stops the run. Only the first reason is kept.
func (s *Stop) Fire(reason string) { s.fire(stopReason{words: reason}) }

func (s *Stop) fire(reason stopReason) {
	s.reason.CompareAndSwap(nil, &reason)
	s.event.Fire()
}

func (s *Stop) fired() bool { return s.event.Fired() }

func (s *Stop) why() string {
	if reason := s.reason.Load(); reason != nil {
		return reason.words
	}
	return ""
}

func (s *Stop) pastLimit() bool {
	reason := s.reason.Load()
	return reason != nil && reason.pastLimit
}
