// Package explore looks for a schedule of traffic, writes and faults that breaks a profile's bounds.
//
// It measures the system, aims each known failure at it, searches on from what came nearest to a
// bound, and shrinks what it finds. It only chooses schedules: a System makes the runs.
package explore

import (
	"context"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/diagnose"
	"github.com/cachedrill/cachedrill/results"
)

// System makes the trials.
type System interface {
	// Try makes an ordinary run of the profile. A RefusedError concerns this trial alone; any other error ends the exploration.
	// A trial that was judged may come with such an error, and still counts.
	Try(context.Context, *profile.Profile) (*Trial, error)
}

// RefusedError says why a trial could not start. No load was sent.
type RefusedError struct{ Err error }

func (e RefusedError) Error() string { return e.Err.Error() }
func (e RefusedError) Unwrap() error { return e.Err }

// Trial is a run that was judged.
type Trial struct {
	Recording *results.Recording
	Judgement assertions.Judgement
	// Causes has one for each of the judgement's results, or nil.
	Causes []*diagnose.Cause
	// Folder is where it is saved, relative to the exploration's. It is empty if it was not kept.
	Folder string
	// Took is its share of the budget, with the wait for the system to be healthy.
	Took time.Duration
}
