package httptarget

import (
	"slices"
	"sync"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// turns has a visitor's prepared writes go one at a time, if the service needs that. Some keep one token for each
// session, so that fetching a form spoils the form before it. The others should not have their writes slowed down.
type turns struct {
	mu sync.Mutex
	// open has the writes that are under way or wait, in order.
	open []*turn
	// trying counts the writes that are being sent again alone. needed is set once that has helped.
	trying int
	needed bool
}

type turn struct {
	ended clock.Event
	// crowded is set if another write was under way at the same time.
	crowded bool
}

// begin returns the turn, and the earlier ones that it has to wait for.
func (t *turns) begin(c clock.Clock) (mine *turn, earlier []*turn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	mine = &turn{ended: c.NewEvent()}
	if t.needed || t.trying > 0 {
		earlier = slices.Clone(t.open)
	} else {
		for _, other := range t.open {
			other.crowded, mine.crowded = true, true
		}
	}
	t.open = append(t.open, mine)
	return mine, earlier
}

// end reports whether the write is to be sent again alone, and then counts it among those that are.
func (t *turns) end(mine *turn, refused bool) (again bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open = slices.DeleteFunc(t.open, func(other *turn) bool { return other == mine })
	mine.ended.Fire()
	again = refused && mine.crowded
	if again {
		t.trying++
	}
	return again
}

// take has send prepare and send a write, and once more alone if a refusal may be due to another write.
func (t *turns) take(c clock.Clock, patience time.Duration, reply *target.Reply, send func()) {
	inTurn := func() (again bool) {
		mine, earlier := t.begin(c)
		began := c.Now()
		for _, other := range earlier {
			if !other.ended.Wait(patience - (c.Now() - began)) {
				reply.Reset()
				reply.Fate, reply.Cause, reply.Unsent = results.Lost, "session's earlier writes too slow", true
				return t.end(mine, false)
			}
		}
		send()
		// Only the status itself makes it certain that nothing was done.
		class := target.ClassOf(reply.Status)
		refusesToken := class == target.Unauthorised || class == target.Invalid || class == target.Refused
		return t.end(mine, reply.Fate == results.Unexpected && !reply.Unsent && refusesToken)
	}
	if !inTurn() {
		return
	}
	inTurn()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.trying, t.needed = t.trying-1, t.needed || reply.Fate == results.Answered
}
