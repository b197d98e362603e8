package fault

import (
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
	validate: validateLag,
	prepare: func(s Step, system control.System) (fault, error) {
		r := &replicaLag{replicaFault: newReplicaFault(s, system), lag: s.Lag, readings: 2}
		if s.For != nil && *s.For < 4*s.Lag {
			r.readings = 1
		}
		if r.delegated {
			return r, problem.Under("type", system.Replica.CanMeasure())
		}
		if err := system.Replica.CanDelay(); err != nil {
			return nil, problem.At("type", "cannot delay the replica: %v", err)
		}
		delay, err := system.Replica.Delay()
		if err != nil {
			return nil, problem.At("type", "cannot read the replica's delay: %v", err)
		}
		if !r.standsOutFrom(delay.Length) {
			return nil, problem.At("lag", "the replica is already delayed by %s; ask for at least half as much again", units.Duration(delay.Length))
		}
		return r, r.preflight()
	},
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
	lag time.Duration
	// readings is how many in a row confirm the fault, so that one stall does not.
	readings int
	baseline time.Duration
}

func (r *replicaLag) asked() string { return lagText(r.lag) }

// leadTime leaves time for a baseline reading that takes as long as the lag.
func (r *replicaLag) leadTime() time.Duration { return defaultLeadTime + r.lag }

func lagText(lag time.Duration) string { return units.Duration(lag) + " of lag" }

func (r *replicaLag) standsOutFrom(baseline time.Duration) bool { return 4*baseline < 3*r.lag }

func (r *replicaLag) arm() (_ undoAction, err error) {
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
	return resetDelay{previous, r.lag, r.identify()}, r.checkCommits()
}

func (r *replicaLag) inject() error {
	r.armed.pin(r.replica)
	return r.replica.SetDelay(control.Delay{Length: r.lag, Override: true})
}

func (r *replicaLag) confirm() (string, error) {
	floor, ceiling := r.lag-r.lag/10, r.lag+max(time.Second, r.lag/2)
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
	return r.holdsBack(r.lag*3/4, func(now control.Replay) string {
		if sameDelay(now.Delay.Length, r.lag) {
			return ""
		}
		return "recovery_min_apply_delay is now " + units.Duration(now.Delay.Length)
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
}

func (resetDelay) needs() Resources { return Resources{Database: true} }

func (u resetDelay) apply(system control.System) error {
	u.pin(system.Replica)
	if u.Injected != 0 {
		now, err := replayOf(system.Replica)
		if err != nil {
			return err
		}
		// The previous delay is set again even if it is in force: the fault's may be in the file, waiting for a reload.
		if !sameDelay(now.Delay.Length, u.Injected) && now.Delay != u.Delay {
			return leftAlone{fmt.Errorf("someone else has set recovery_min_apply_delay, so it stays at %s, against %s before",
				units.Duration(now.Delay.Length), units.Duration(u.Delay.Length))}
		}
	}
	return system.Replica.SetDelay(u.Delay)
}

func (u resetDelay) byHand() string {
	change := "RESET recovery_min_apply_delay"
	if u.Delay.Override {
		change = fmt.Sprintf("SET recovery_min_apply_delay = '%dms'", u.Delay.Length.Milliseconds())
	}
	return u.onReplica() + ", run these one at a time: ALTER SYSTEM " + change + "; SELECT pg_reload_conf();"
}
