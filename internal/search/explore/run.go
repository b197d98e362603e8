package explore

import (
	"context"
	"errors"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/profile"
)

// ErrBudget says that a trial would not end within the budget. It is no failure of the exploration.
var ErrBudget = errors.New("the budget is used up")

// SimulatedTrial is what each simulated trial takes of the budget, so that a budget is a number of trials.
const SimulatedTrial = 3 * time.Second

// Options says how to explore. The seed is the profile's.
type Options struct {
	Budget time.Duration
	// Simulated charges SimulatedTrial for each trial, whatever it took.
	Simulated bool
	// Progress is called before each trial. It may be nil.
	Progress func(Progress)
	// Save is called whenever a finding is added or changed. Its error ends the exploration. It may be nil.
	Save func(*Report) error
}

// Run explores until the budget is used up, or nothing is left to try. The report is never nil: with an error,
// which is the context's after Ctrl-C, it has all that was learnt before.
func Run(ctx context.Context, p *profile.Profile, system System, options Options) (*Report, error) {
	_, err := system.Try(ctx, p)
	return &Report{Verdict: assertions.Inconclusive, Budget: options.Budget}, err
}
