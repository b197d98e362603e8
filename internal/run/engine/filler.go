package engine

import (
	"time"

	"github.com/cachedrill/cachedrill/chaos"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/target/valkeytarget"
	"github.com/cachedrill/cachedrill/results"
)

// filling returns the target if the run fills it, and otherwise nil.
func (c *PreparedRun) filling() *valkeytarget.Target {
	client, isValkey := c.env.Target.(*valkeytarget.Target)
	if !isValkey || !c.profile.Target.Fill {
		return nil
	}
	return client
}

// checkFiller refuses to fill what could not be cleaned up, or what would push other keys out.
func (c *PreparedRun) checkFiller() error {
	if c.filling() == nil {
		return nil
	}
	if err := c.filling().CheckRemoval(); err != nil {
		return problem.At("target.fill", "the filler could not be removed after the run (%v); allow the user SCAN, GETRANGE, EVAL and DEL, or remove fill", err)
	}
	// The faults' connection is the target's unless the profile names another cache.
	if c.profile.Cache.URL != c.profile.Target.URL {
		return nil
	}
	return problem.Under("target.fill", chaos.CheckFill(c.env.System))
}

// fillerMark is empty unless the run fills.
func (c *PreparedRun) fillerMark() string {
	if c.filling() == nil {
		return ""
	}
	return c.filling().Filler().Mark
}

// useFillerMark lets the leader recognise a follower's fills.
func (c *PreparedRun) useFillerMark(mark string) {
	if c.filling() != nil {
		c.filling().UseMark(mark)
	}
}

func (c *PreparedRun) fillerUndo() control.Undo {
	return control.Undo{RemoveFiller: new(c.filling().Filler())}
}

// journalFiller comes before any load, which is not sent if the journal fails.
func (c *PreparedRun) journalFiller(stop *Stop) {
	if c.filling() == nil || c.journal == nil {
		return
	}
	if err := c.journal.Pending(control.FillStep, c.fillerUndo()); err != nil {
		stop.Fire(err.Error())
	}
}

// removeFiller comes after every worker's last read. It returns what is left, as for a fault that was not undone.
func (r *execution) removeFiller() []results.Step {
	if r.filling() == nil {
		return nil
	}
	var err error
	for try := range undoTries {
		r.clock.Sleep(time.Duration(try) * time.Second)
		err = r.fillerUndo().Apply(r.env.System)
		if err == nil {
			if r.journal != nil {
				r.journal.Done(control.FillStep)
			}
			return nil
		}
	}
	return []results.Step{{Name: control.FillStep, Problem: err.Error(), ByHand: r.fillerUndo().ByHand()}}
}

// undoTries is how often the filler's removal is tried before it is given up.
const undoTries = 3
