package trials

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/results"
)

// A key is restored after each trial, but a cache may go on serving the trial's value. The next trial to
// write that key would then be blamed for the copy, or be helped by an invalidation that was still on its way.

// How long a trial waits for such a copy to go.
const (
	plainPatience = 15 * time.Second
	faultPatience = time.Minute
)

// keyOnRoute is a written key as one read route shows it.
type keyOnRoute struct{ key, route string }

type shownValue struct {
	text   string
	absent bool
}

// oldCopy may still hold a value that a trial wrote.
type oldCopy struct {
	restored   time.Time
	afterFault bool
}

// oldCopies follows what the routes serve of the written keys, from one trial to the next.
type oldCopies struct {
	// clean is what each route showed when no trial's value was in it.
	clean   map[keyOnRoute]shownValue
	pending map[keyOnRoute]oldCopy
	// slowRoutes outlasted the wait after a trial without faults. That is how such a route treats any write,
	// so a trial that sees it is not misled, and nothing is gained by waiting for it again.
	slowRoutes []string
}

func newOldCopies() *oldCopies {
	return &oldCopies{clean: map[keyOnRoute]shownValue{}, pending: map[keyOnRoute]oldCopy{}}
}

// stillServedError keeps a trial from starting. It is worth trying again unless final is set.
type stillServedError struct {
	keyOnRoute
	final bool
}

func (e stillServedError) Error() string {
	text := fmt.Sprintf("the route %s still serves an earlier trial's value of %q", e.route, e.key)
	if e.final {
		text += ", which this trial would be blamed for; purge that cache, or give target.reads." + e.route + " a purge that does"
	}
	return text
}

// note takes in what a trial left.
func (c *oldCopies) note(rec *results.Recording, now time.Time) {
	if rec.End == nil || rec.End.Restore == nil {
		return
	}
	restore := rec.End.Restore
	for _, write := range rec.Writes {
		if slices.Contains(restore.ChangedByOthers, write.Key) {
			continue // what it held before is no longer the right value
		}
		for _, route := range restore.StillServed {
			c.pending[keyOnRoute{write.Key, route}] = oldCopy{restored: now, afterFault: len(rec.Steps) > 0}
		}
	}
}

// admit refuses a trial if its preflight read an earlier trial's value of a key that it will write.
func (c *oldCopies) admit(prepared *preflight.PreparedRun, now time.Time) (err error) {
	for _, key := range prepared.Written.All {
		for route, view := range key.Views {
			if view == nil {
				continue
			}
			at := keyOnRoute{key.ID, prepared.Plan.Reads[route].Name}
			refusal := c.check(at, shownValue{string(view.Before.Text), view.Before.Absent}, now)
			err = cmp.Or(err, refusal)
			if _, isOld := c.pending[at]; isOld {
				// Or the restored value would be taken for somebody else's write, and the trial could not be judged.
				clean := c.clean[at]
				view.Restored = &results.Observation{Text: []byte(clean.text), Absent: clean.absent, Sent: view.Before.Sent, Ended: view.Before.Ended}
			}
		}
	}
	return err
}

func (c *oldCopies) check(at keyOnRoute, shown shownValue, now time.Time) error {
	old, isPending := c.pending[at]
	clean, isKnown := c.clean[at]
	age := now.Sub(old.restored)
	switch {
	case !isPending, !isKnown, shown == clean:
		c.clean[at] = shown
		delete(c.pending, at)
	case slices.Contains(c.slowRoutes, at.route):
	case old.afterFault:
		return stillServedError{at, age >= faultPatience}
	case age < plainPatience:
		return stillServedError{at, false}
	default:
		c.slowRoutes = append(c.slowRoutes, at.route)
	}
	return nil
}
