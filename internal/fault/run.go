package fault

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/results"
)

const (
	// armGrace is how far past its time a step may still be getting ready.
	armGrace = 2 * time.Second
	// instantConfirm is how long an instant fault has to be seen.
	instantConfirm = 5 * time.Second
	// defaultConfirmTime is how long an undo waits for a confirmation's one whole try.
	defaultConfirmTime = 2 * time.Second
	// recoverAfterStop covers the two seconds that a restarted shard refuses reads.
	recoverAfterStop = 3 * time.Second
	undoAttempts     = 4
	undoPause        = 250 * time.Millisecond
)

// Run carries out the steps on c, which reads zero when the load starts, and
// returns when each is undone and recovered, or given up. No fault lasts past end.
// When stop fires, steps that have not begun are skipped and the others are undone
// at once. Several tasks call record, each time that a step's state changes.
func (p *Plan) Run(c clock.Clock, end time.Duration, stop clock.Event, record func(results.Step)) {
	runs := make([]*stepRun, len(p.steps))
	group := clock.NewGroup(c)
	latest := map[int]*stepRun{}
	for place, s := range p.steps {
		r := &stepRun{
			preparedStep: s, system: p.system, journal: p.journal, watchdog: p.watchdog, end: end, record: record, underLoad: p.underLoad,
			poller:          poller{clock: c, stop: stop, every: s.probeEvery},
			confirmFinished: c.NewEvent(), undoFinished: c.NewEvent(), released: c.NewEvent(), over: c.NewEvent(), last: latest[s.index],
			state: results.Step{Name: s.Name, Asked: s.fault.asked()},
		}
		for _, earlier := range s.follows {
			r.earlier = append(r.earlier, runs[earlier])
		}
		for _, earlier := range s.stacksOn {
			r.beneath, runs[earlier].above = append(r.beneath, runs[earlier]), append(runs[earlier].above, r)
		}
		runs[place], latest[s.index] = r, r
	}
	for _, r := range runs {
		group.Go(r.run)
	}
	group.Wait()
}

// stepRun takes one step from arming to recovery.
type stepRun struct {
	preparedStep
	poller
	system    control.System
	journal   Journal
	watchdog  Watchdog
	end       time.Duration
	record    func(results.Step)
	state     results.Step
	underLoad bool
	// search is nil unless the step looks for the application.
	search *useSearch
	// earlier are the steps that must release its parts first.
	earlier []*stepRun
	// last is the repetition before this one, if there is one. over fires once it is settled whether this one has recovered.
	last *stepRun
	over clock.Event
	// undo is set just before the injection.
	undo Undo
	// watchdogEndedAt is when the watchdog undid the fault, if it did.
	watchdogEndedAt *time.Duration
	// beneath and above are the steps that this one stacks on, and those that stack on it.
	beneath, above []*stepRun
	// confirmFinished and undoFinished fire on failure too.
	confirmFinished, undoFinished clock.Event
	// released fires when later steps may use the parts. From then on, stuck
	// names the step whose fault could not be taken off them, if there is one.
	released clock.Event
	stuck    string
}

func (r *stepRun) run() {
	defer r.awaitAbandoned()
	if closing, ok := r.fault.(closingFault); ok {
		defer closing.close()
	}
	defer r.settleUse()
	defer r.over.Fire()
	defer r.released.Fire()
	defer r.undoFinished.Fire()
	defer r.confirmFinished.Fire()
	if r.At >= r.end {
		return
	}
	r.search = r.searchForUse()
	own, err := r.arm()
	if !clock.Until(r.clock, r.At, r.stop) {
		return
	}
	r.state.Began = r.clock.Now()
	r.state.Lag = max(0, r.state.Began-r.At)
	if err == nil && r.state.Began >= r.end {
		err = errors.New("the run was over before the step was ready")
	}
	if err == nil {
		r.undo = Undo{r.chooseUndo(own)}
		err = r.saveUndo()
	}
	if err != nil {
		r.addProblem("not injected: %v", err)
		r.state.Undone, r.state.UndoneAt = true, r.state.Began
		r.record(r.state)
		return
	}
	if r.delegated() {
		r.allowNewReplica()
		defer r.allowNewReplica() // a step that overlaps this one may have pinned it again
	}
	r.setInForce(true)
	if r.Observe {
		r.observe()
		r.setInForce(false)
	} else {
		r.record(r.state)
		r.injectAndUndo()
	}
	r.record(r.state)
}

func (r *stepRun) injectAndUndo() {
	r.expectUndoAt(r.undoTime(r.state.Began + r.Confirm))
	// A call that failed may still have taken effect, so it is undone too.
	if r.delegated() {
		r.runCommand()
	} else {
		r.inject()
	}
	r.confirmFinished.Fire()
	if r.endsItself() && !r.instant {
		r.awaitEnd(max(r.state.Began, r.state.ConfirmedAt) + r.heldFor())
		r.setInForce(false)
		return
	}
	asBefore := r.applyUndo()
	r.setInForce(false)
	r.undoFinished.Fire()
	if asBefore {
		r.awaitRecovery(r.clock.Now())
	}
}

// arm waits for the earlier steps and for its own lead time, and then arms the fault.
func (r *stepRun) arm() (undoAction, error) {
	delayed, err := r.awaitLastRepetition()
	if err != nil {
		return nil, err
	}
	for _, earlier := range r.earlier {
		earlier.released.Wait(clock.Forever)
		if earlier.stuck != "" {
			r.stuck = earlier.stuck
			return nil, fmt.Errorf("step %q was not undone", r.stuck)
		}
	}
	for _, under := range r.beneath {
		under.confirmFinished.Wait(clock.Forever)
	}
	if err := r.chooseShard(); err != nil {
		return nil, err
	}
	if !clock.Until(r.clock, r.At-r.fault.leadTime(), r.stop) {
		return nil, errStopped
	}
	r.awaitWatchdog()
	deadline := max(r.At, r.clock.Now()+r.fault.leadTime()) + armGrace
	own, err := poll(&r.poller, deadline, 0, r.fault.arm)
	if delayed {
		// The system made it late, and not the generator.
		r.At = max(r.At, r.clock.Now())
	}
	return own, err
}

func (r *stepRun) saveUndo() error {
	if r.journal == nil || r.undo.action == nil {
		return nil
	}
	if err := r.journal.Pending(r.Name, r.undo); err != nil {
		return fmt.Errorf("cannot save the undo first: %w", err)
	}
	return nil
}

// inject injects and confirms the fault, and returns when it is time to undo it.
func (r *stepRun) inject() {
	if err := r.fault.inject(); err != nil {
		r.addProblem("injection failed: %v", err)
		return
	}
	deadline := r.undoTime(r.state.Began)
	if r.instant {
		deadline = r.clock.Now() + cmp.Or(r.Confirm, instantConfirm)
	}
	measured, err := pollWhole(&r.poller, r.wholeTry(r.clock.Now()), func() time.Duration { return deadline }, r.fault.confirm)
	r.state.Measured = measured
	if err != nil {
		r.addProblem("not confirmed: %v", err)
	} else {
		r.state.Confirmed, r.state.ConfirmedAt = true, r.clock.Now()
	}
	r.confirmFinished.Fire()
	r.awaitUndoTime(r.state.Began)
}

// wholeTry is what a confirmation is owed, for a fault that was injected at since.
func (r *stepRun) wholeTry(since time.Duration) wholeTry {
	owed := wholeTry{since: func() time.Duration { return since }, limit: defaultConfirmTime}
	if slow, ok := r.fault.(slowFault); ok {
		owed.limit = slow.confirmTime()
	}
	return owed
}

// undoTime gives a step that came into force late its full length.
func (r *stepRun) undoTime(inForceAt time.Duration) time.Duration {
	late := r.Step
	late.At = inForceAt
	return late.span(r.end).To
}

// awaitUndoTime returns when it is time to undo the fault.
func (r *stepRun) awaitUndoTime(inForceAt time.Duration) {
	if r.instant && len(r.Undo) == 0 {
		r.released.Fire()
	}
	if until := r.undoTime(inForceAt); until > r.clock.Now() && !r.endsItself() {
		r.expectUndoAt(until)
		r.record(r.state)
		r.watch(until, func() bool { return false })
		if r.state.EndedEarlyAt == 0 {
			clock.Until(r.clock, until, r.stop)
		}
	}
}

// applyUndo reports whether the system is set as it was before the fault.
func (r *stepRun) applyUndo() bool {
	var theirs error
	r.expectUndoAt(r.clock.Now())
	apply := func() error {
		r.awaitWatchdog()
		// The run may also be suspended in the middle of the undo.
		defer r.awaitWatchdog()
		err := r.undo.apply(r.system)
		if errors.As(err, new(leftAlone)) {
			theirs, err = err, nil
		}
		return err
	}
	err := apply()
	for attempt := 1; err != nil && attempt < undoAttempts; attempt++ {
		r.clock.Sleep(time.Duration(attempt) * undoPause)
		err = apply()
	}
	if err != nil {
		r.addProblem("not undone after %d attempts: %v", undoAttempts, err)
		r.state.ByHand, r.stuck = r.undo.ByHand(), r.Name
		return false
	}
	if r.journal != nil && r.undo.action != nil {
		r.journal.Done(r.Name)
	}
	if r.watchdog != nil {
		r.watchdog.Undone(r.Name)
	}
	r.state.Undone, r.state.UndoneAt = true, r.clock.Now()
	if r.instant && r.For == nil && r.state.Confirmed && len(r.Undo) == 0 {
		r.state.UndoneAt = r.state.ConfirmedAt
	}
	if r.watchdogEndedAt != nil {
		r.state.UndoneAt = *r.watchdogEndedAt
	}
	if theirs != nil {
		r.addProblem("%v", theirs)
	}
	return theirs == nil
}

// awaitRecovery gives the system the step's recover time, counted from over.
func (r *stepRun) awaitRecovery(over time.Duration) {
	lasting, lasts := r.fault.(lastingFault)
	if !lasts {
		r.state.Recovered, r.state.RecoveredAt = true, r.state.UndoneAt
		return
	}
	r.record(r.state)
	for _, upper := range r.above {
		upper.undoFinished.Wait(clock.Forever)
		over = max(over, r.clock.Now())
	}
	_, err := poll(&r.poller, over+r.Recover, recoverAfterStop, func() (struct{}, error) {
		return struct{}{}, lasting.recovered()
	})
	switch {
	case err == nil:
		r.state.Recovered, r.state.RecoveredAt = true, r.clock.Now()
		if reporter, ok := r.fault.(recoveryReporter); ok && r.state.Confirmed {
			r.state.Measured += "; " + reporter.howRecovered()
		}
	case r.endsItself():
		r.addProblem("not recovered by itself at %s: %v", units.Moment(r.clock.Now()), err)
	default:
		r.addProblem("not recovered %s after the undo: %v", units.Duration(r.clock.Now()-r.state.UndoneAt), err)
	}
}

// addProblem adds to the step's problem, keeping the first cause first.
func (r *stepRun) addProblem(format string, args ...any) {
	if r.state.Problem != "" {
		r.state.Problem += "; "
	}
	r.state.Problem += fmt.Sprintf(format, args...)
}

// expectUndoAt lets the watchdog end the fault if the run is suspended past that time.
func (r *stepRun) expectUndoAt(due time.Duration) {
	if r.watchdog != nil && r.undo.action != nil {
		r.watchdog.Expect(r.Name, r.undo, due-r.clock.Now())
	}
}

// awaitWatchdog keeps a run that has just resumed from acting while the watchdog does.
// A fault that the watchdog ended did not go as planned, so it does not count as confirmed.
func (r *stepRun) awaitWatchdog() {
	if r.watchdog == nil {
		return
	}
	ago, ended := r.watchdog.Await(r.Name)
	if !ended || r.watchdogEndedAt != nil {
		return
	}
	r.watchdogEndedAt = new(r.clock.Now() - ago)
	r.state.Confirmed, r.state.ConfirmedAt = false, 0
	r.addProblem("the run's process was stopped, so its watchdog undid the fault at %s", units.Moment(*r.watchdogEndedAt))
}
