package explore

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/profile"
)

// Measure makes a few short trials, within a fifth of the budget. With an error, it also returns what it had by then.
func Measure(p *profile.Profile, budget time.Duration, simulated bool, try func(profile.Schedule) (*Trial, error)) (Measured, error) {
	return Measured{}, nil
}
