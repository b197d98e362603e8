package dispatch

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/metric"
)

const (
	// catchUpSpeed is how many times faster than the schedule overdue reads are sent.
	catchUpSpeed = 2
	// headStart lets the reads that an ordinary late wake-up held back go at once.
	headStart = 10 * time.Millisecond
	// bunchLag is how late a read must be to count as bunched. Less is within what networks and chance do to arrivals.
	bunchLag = 5 * time.Millisecond
)

// catchUp brings the open loop back to its schedule after a stall, without a burst. After 900ms
// at 200/s, the 180 overdue reads are mixed in over the next 900ms, at 400/s in all.
//
// Stalls that overlap in this way do not add up: the one that takes longest to make good sets the pace.
// Otherwise a generator that gets the processor for less than half of the time would fall ever further behind.
type catchUp struct {
	// origin is when the schedule would have begun, had it all been sent at catchUpSpeed.
	origin       time.Duration
	bunchedUntil time.Duration
}

// sendAt is the earliest time for a read.
func (c *catchUp) sendAt(due time.Duration) time.Duration {
	return max(due, c.origin+due/catchUpSpeed)
}

// sending takes in a read that is sent now.
func (c *catchUp) sending(due, now time.Duration) {
	stalledSince := c.sendAt(due)
	c.origin = max(c.origin, now-headStart-stalledSince/catchUpSpeed)
	lag := now - due
	if lag > bunchLag {
		// Catching up takes as long as the stall did, and the target gets as long again to recover.
		// A long stall may leave a queue that lasts for longer.
		c.bunchedUntil = max(c.bunchedUntil, now+max(2*lag, metric.DrainTime(lag-metric.NoticeableBacklog)))
	}
}

// bunched reports whether a request that is sent now may meet more load than the profile planned.
func (c *catchUp) bunched(now time.Duration) bool { return now < c.bunchedUntil }
