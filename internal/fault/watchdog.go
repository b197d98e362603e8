package fault

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// UseWatchdog has the plan tell w when each fault should be over.
func (p *Plan) UseWatchdog(w control.Watchdog) { p.system.Watchdog = w }

// expectUndoAt lets the watchdog end the fault if the run is stopped past that time.
func (r *stepRun) expectUndoAt(due time.Duration) {
	if r.system.Watchdog != nil && r.reverse != (control.Undo{}) {
		r.system.Watchdog.Expect(r.Name, r.reverse, due-r.clock.Now())
	}
}

// awaitWatchdog keeps a run that has just resumed from acting while the watchdog does.
// A fault that the watchdog ended did not go as planned, so it does not count as confirmed.
func (r *stepRun) awaitWatchdog() {
	if r.system.Watchdog == nil {
		return
	}
	ago, ended := r.system.Watchdog.Await(r.Name)
	if !ended || r.watchdogEndedAt != nil {
		return
	}
	r.watchdogEndedAt = new(r.clock.Now() - ago)
	r.state.Confirmed, r.state.ConfirmedAt = false, 0
	r.complain("the run's process was stopped, so its watchdog undid the fault at %s", units.Moment(*r.watchdogEndedAt))
}
