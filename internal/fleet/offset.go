package fleet

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
)

const roundTrips = 8

// offset is how far one clock is ahead of another, give or take Uncertainty.
type offset struct {
	Ahead       time.Duration `json:"ahead"`
	Uncertainty time.Duration `json:"uncertainty"`
}

// measure compares own with the clock that read tells. That was read at some moment of the
// round trip, however uneven its two halves, so the shortest of several bounds it best.
func measure(own clock.Clock, read func() (time.Duration, error)) (offset, error) {
	best := offset{Uncertainty: clock.Forever}
	for range roundTrips {
		sent := own.Now()
		theirs, err := read()
		if err != nil {
			return offset{}, err
		}
		if half := (own.Now() - sent + 1) / 2; half < best.Uncertainty {
			best = offset{Ahead: sent + half - theirs, Uncertainty: half}
		}
	}
	return best, nil
}

// widen keeps the offset, on which recorded times already rest, and covers the drift that a later measurement shows.
// A difference within that one's own uncertainty is no drift: a busy pod has slow round trips.
func (o offset) widen(first, later offset) offset {
	if drift := (later.Ahead - o.Ahead).Abs(); drift > later.Uncertainty {
		o.Uncertainty = max(o.Uncertainty, drift+max(first.Uncertainty, later.Uncertainty))
	}
	return o
}

// better prefers the tighter of two measurements, unless the later one shows drift.
func (o offset) better(later offset) offset {
	if later.Uncertainty < o.Uncertainty || (later.Ahead-o.Ahead).Abs() > later.Uncertainty {
		return later
	}
	return o
}

// ahead is how far one clock of this process is ahead of another.
func ahead(one, other clock.Clock) time.Duration {
	best, _ := measure(one, func() (time.Duration, error) { return other.Now(), nil }) // reading cannot fail
	return best.Ahead
}
