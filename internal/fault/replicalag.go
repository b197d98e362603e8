package fault

import (
	"cmp"
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

const (
	// Less than minLag cannot be told from the time that measuring takes.
	minLag = 10 * time.Millisecond
	maxLag = 24 * time.Hour
)

var replicaLagKind = kind{
	name:     "replica-lag",
	needs:    Resources{Database: true},
	effects:  DelaysReplica,
	undo:     savedAs[resetDelay]("restore_delay"),
	fill:     func(s *Step, _ string) { s.Lag = cmp.Or(s.Lag, min(time.Second, cmp.Or(s.heldFor()/2, time.Second))) },
	validate: validateLag,
	prepare: func(s Step, system control.System) (fault, error) {
		return prepareOnReplicas(s, system, control.ByDelay, prepareLag)
	},
}

func prepareLag(s Step, on *replicaFault) (oneReplicaFault, error) {
	r := &replicaLag{replicaFault: on, lag: s.Lag, engine: identityOf(on.replica).Engine, readings: 2}
	step := r.engine.DelayStep()
	if s.For != nil && *s.For < 4*(s.Lag+step) {
		r.readings = 1
	}
	switch {
	case step > 0 && s.Lag%step != 0 && !r.delegated:
		return nil, problem.At("lag", "%s is in whole seconds; write lag: %s", r.engine.DelaySetting(), units.Duration(s.Lag.Truncate(step)+step))
	case s.For != nil && *s.For <= s.Lag+2*step:
		return nil, problem.At("for", "%s is timed in whole seconds, so the lag can take %s to show; make the step longer than that",
			r.engine.DelaySetting(), units.Duration(s.Lag+2*step))
	case r.delegated:
		return r, problem.Under("type", r.replica.CanMeasure())
	}
	if err := r.replica.CanDelay(); err != nil {
		return nil, problem.At("type", "cannot delay %s: %v", r.name, err)
	}
	delay, err := r.replica.Delay()
	if err != nil {
		return nil, problem.At("type", "cannot read %s's delay: %v", r.name, err)
	}
	if !r.standsOutFrom(delay.Length) {
		return nil, problem.At("lag", "%s is already delayed by %s; ask for at least half as much again", r.name, units.Duration(delay.Length))
	}
	return r, r.preflight()
}

func validateLag(s Step, length time.Duration) error {
	switch {
	case s.Lag == 0:
		return problem.At("lag", "the step does not say how far the replica falls behind; give a time such as lag: 200ms")
	case s.Lag < minLag || s.Lag > maxLag:
		return problem.At("lag", "%s of lag cannot be confirmed; use 10ms to 24h", units.Duration(s.Lag))
	case length <= s.Lag:
		return problem.At("for", "the replica cannot fall %s behind in %s; make the step longer than its lag",
			units.Duration(s.Lag), units.Duration(length))
	case s.For == nil && length <= 2*s.Lag:
		return problem.At("at", "the run ends before %s of lag can be confirmed; start earlier or raise duration", units.Duration(s.Lag))
	default:
		return nil
	}
}

// replicaLag holds a replica a fixed time behind its primary.
//
// A busy machine only ever adds to a reading of lag, so every figure here is the
// lowest of its readings, and the tolerance is wide above and narrow below.
type replicaLag struct {
	*replicaFault
	lag    time.Duration
	engine control.Engine
	// readings is how many in a row confirm the fault, so that one stall does not.
	readings int
	baseline time.Duration
}

func (r *replicaLag) asked() string { return lagText(r.lag) }

// leadTime leaves time for a baseline reading that takes as long as the lag.
func (r *replicaLag) leadTime() time.Duration { return defaultLeadTime + r.lag }

func lagText(lag time.Duration) string { return units.Duration(lag) + " of lag" }

func (r *replicaLag) standsOutFrom(baseline time.Duration) bool { return 4*baseline < 3*r.lag }

func (r *replicaLag) arm() (_ replicaUndo, err error) {
	var previous control.Delay
	if !r.delegated {
		previous, err = r.replica.Delay()
		if err != nil {
			return nil, fmt.Errorf("cannot read the replica's delay: %w", err)
		}
	}
	r.baseline, err = minReading(func() (time.Duration, error) { return r.replica.Lag(r.lag) })
	if err != nil {
		return nil, fmt.Errorf("cannot measure lag: %w", err)
	}
	if !r.standsOutFrom(r.baseline) {
		return nil, fmt.Errorf("the replica was already at least %s behind", units.Duration(r.baseline))
	}
	return resetDelay{Delay: previous, Injected: r.lag, replicaID: r.identify()}, r.checkCommits()
}

func (r *replicaLag) inject() error {
	r.armed.pin(r.replica)
	return r.replica.SetDelay(control.Delay{Length: r.lag, Override: true})
}

// least is the lowest lag to expect. A server that times its delay in whole seconds applies a commit up to one second early, or two late.
func (r *replicaLag) least() time.Duration { return max(r.lag-r.engine.DelayStep(), r.lag/2) }

func (r *replicaLag) confirm() (string, error) {
	floor, ceiling := r.least()-r.least()/10, r.lag+max(time.Second, r.lag/2)+2*r.engine.DelayStep()
	lowest := ceiling
	for range r.readings {
		reading, err := r.replica.Lag(ceiling)
		if err != nil {
			return "", fmt.Errorf("cannot measure lag: %w", err)
		}
		lowest = min(lowest, reading)
		if lowest < floor {
			return lagText(lowest), fmt.Errorf("the replica is only %s behind", units.Duration(lowest))
		}
	}
	if lowest == ceiling {
		return "over " + lagText(lowest), fmt.Errorf("the replica is over %s behind, far more than was asked", units.Duration(lowest))
	}
	return lagText(lowest), nil
}

func (r *replicaLag) inForce(time.Duration) error {
	return r.holdsBack(r.least()*3/4, func(now control.Replay) string {
		if sameDelay(now.Delay.Length, r.lag) {
			return ""
		}
		return r.engine.DelaySetting() + " is now " + units.Duration(now.Delay.Length)
	})
}

// sameDelay compares whole milliseconds, which is all that a server keeps.
func sameDelay(a, b time.Duration) bool { return a.Milliseconds() == b.Milliseconds() }

func (r *replicaLag) recovered() error {
	const noise = 100 * time.Millisecond
	near := r.baseline + min(max(noise, r.baseline/2), (r.lag-r.baseline)/2)
	reading, err := r.replica.Lag(near + time.Second)
	if err != nil {
		return fmt.Errorf("cannot measure lag: %w", err)
	}
	if reading > near {
		return fmt.Errorf("the replica is still at least %s behind, against %s before", units.Duration(reading), units.Duration(r.baseline))
	}
	return nil
}

// resetDelay undoes replica-lag.
type resetDelay struct {
	Delay control.Delay `json:"restore_delay"`
	// Injected is the fault's delay. An older journal has none, and its undo overwrites any.
	Injected time.Duration `json:"injected,omitempty"`
	replicaID
	// Others are the undos for the step's other replicas.
	Others []resetDelay `json:"others,omitempty"`
}

func (resetDelay) needs() Resources { return Resources{Database: true} }

func (u resetDelay) with(other replicaUndo) replicaUndo {
	u.Others = append(u.Others, other.(resetDelay))
	return u
}

func (u resetDelay) apply(system control.System) error { return undoOnEach(system, u, u.Others) }
func (u resetDelay) byHand() string                    { return byHandOnEach(u, u.Others) }

func (u resetDelay) applyTo(replica control.Replica) error {
	if u.Injected != 0 {
		now, err := replayOf(replica)
		if err != nil {
			return err
		}
		// The previous delay is set again even if it is in force: the fault's may be in
		// a file, waiting for a reload, or the threads that were stopped for it may still be.
		if !sameDelay(now.Delay.Length, u.Injected) && now.Delay != u.Delay {
			return leftAlone{fmt.Errorf("someone else has set %s, so it stays at %s, against %s before",
				u.server().Engine.DelaySetting(), units.Duration(now.Delay.Length), units.Duration(u.Delay.Length))}
		}
	}
	return replica.SetDelay(u.Delay)
}

func (u resetDelay) statements() string {
	return "run these one at a time: " + u.server().DelayByHand(u.Delay)
}
