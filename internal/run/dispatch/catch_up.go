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

	// A bunch is at least minBunch reads in a row that are each over bunchLag late. Less is within what chance does to arrivals.
	minBunch = 4
	bunchLag = 5 * time.Millisecond
)

// catchUp brings the open loop back to its schedule after a stall, without a burst. After 900ms
// at 200/s, the 180 overdue reads are mixed in over the next 900ms, at 400/s in all.
type catchUp struct {
	// The schedule was taken up again at the time resumed, from the read that was due at from.
	resumed, from time.Duration
	lateInARow    int
	bunchedUntil  time.Duration
}

// sendAt is the earliest time for a read.
func (c *catchUp) sendAt(due time.Duration) time.Duration {
	return max(due, c.resumed+(due-c.from)/catchUpSpeed)
}

// sending takes in a read that is sent now.
func (c *catchUp) sending(due, now time.Duration) {
	if now-c.sendAt(due) > headStart {
		c.resumed, c.from = now-headStart, due
	}
	lag := now - due
	if lag <= bunchLag {
		c.lateInARow = 0
		return
	}
	c.lateInARow++
	if c.lateInARow >= minBunch {
		// Catching up takes as long as the stall did, and the target gets as long again to recover.
		// A long stall may leave a queue that lasts for longer.
		c.bunchedUntil = max(c.bunchedUntil, now+max(2*lag, metric.DrainTime(lag-metric.NoticeableBacklog)))
	}
}

// bunched reports whether a request that is sent now may meet more load than the profile planned.
func (c *catchUp) bunched(now time.Duration) bool { return now < c.bunchedUntil }
