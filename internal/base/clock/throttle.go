package clock

import (
	"time"

	"go.uber.org/ratelimit"
)

// NewThrottle limits setup and cleanup requests to perSecond on c. A throttle forgives missed
// turns, so it must never pace load.
func NewThrottle(c Clock, perSecond int) ratelimit.Limiter {
	return ratelimit.New(max(perSecond, 1), ratelimit.WithClock(throttleClock{c}))
}

type throttleClock struct{ Clock }

// Now starts well after the Unix epoch, which ratelimit takes for "never used".
func (c throttleClock) Now() time.Time { return time.Unix(1e9, 0).Add(c.Clock.Now()) }
