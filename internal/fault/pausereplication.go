package fault

import (
	"errors"
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

// stuckAfter is how much longer than usual a commit must wait to count as stuck.
const stuckAfter = 500 * time.Millisecond

var pauseReplicationKind = kind{
	name:    "pause-replication",
	needs:   Resources{Database: true},
	effects: StopsReplica,
	undo:    savedAs[resumeReplay]("resume_replay"),
	validate: func(_ Step, length time.Duration) error {
		if length < 4*stuckAfter {
			return problem.At("for", "a pause of %s cannot be told from a busy moment; make it 2s or longer", units.Duration(length))
		}
		return nil
	},
	prepare: func(s Step, system control.System) (fault, error) {
		return prepareOnReplicas(s, system, control.ByPause, preparePause)
	},
}

func preparePause(_ Step, on *replicaFault) (oneReplicaFault, error) {
	can := on.replica.CanPause
	if on.delegated {
		can = on.replica.CanMeasure
	}
	p := &pauseReplication{replicaFault: on}
	err := can()
	if err == nil {
		err = p.checkRunning()
	}
	if err != nil {
		return nil, problem.At("type", "cannot pause %s: %v", p.name, err)
	}
	return p, p.preflight()
}

// pauseReplication stops a replica from applying what it receives.
type pauseReplication struct {
	*replicaFault
	// beneath is the longest lag of a step that is in force when this one begins.
	beneath  time.Duration
	baseline time.Duration
}

func (p *pauseReplication) asked() string           { return "replication paused" }
func (p *pauseReplication) leadTime() time.Duration { return defaultLeadTime + p.beneath }

// checkRunning keeps the undo from ending a pause that is someone else's.
func (p *pauseReplication) checkRunning() error {
	switch paused, err := p.replica.Paused(); {
	case err != nil:
		return err
	case paused:
		return permanentError{errors.New("it is paused already, and stays so; resume it first with " + identityOf(p.replica).ResumeByHand())}
	default:
		return nil
	}
}

func (p *pauseReplication) arm() (replicaUndo, error) {
	if err := p.checkRunning(); err != nil {
		return nil, fmt.Errorf("cannot pause the replica: %w", err)
	}
	limit := p.beneath + 2*time.Second + 2*identityOf(p.replica).Engine.DelayStep()
	baseline, err := minReading(func() (time.Duration, error) { return p.replica.Lag(limit) })
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot measure lag: %w", err)
	case baseline >= limit:
		return nil, fmt.Errorf("the replica was already at least %s behind", units.Duration(baseline))
	}
	p.baseline = baseline
	return resumeReplay{Resume: true, replicaID: p.identify()}, p.checkCommits()
}

func (p *pauseReplication) inject() error {
	p.armed.pin(p.replica)
	return p.replica.SetPaused(true)
}

func (p *pauseReplication) confirm() (string, error) {
	limit := p.baseline + stuckAfter
	// One reading could be a stall.
	for range 2 {
		switch reading, err := p.replica.Lag(limit); {
		case err != nil:
			return "", fmt.Errorf("cannot measure lag: %w", err)
		case reading < limit:
			return lagText(reading), fmt.Errorf("the replica still applies commits, within %s", units.Duration(reading))
		}
	}
	return "no commit applied in " + units.Duration(2*limit), nil
}

func (p *pauseReplication) inForce(time.Duration) error {
	return p.holdsBack(p.baseline+stuckAfter, func(now control.Replay) string {
		if now.Paused {
			return ""
		}
		return "replay has been resumed"
	})
}

func (p *pauseReplication) recovered() error {
	// A lag that is timed in whole seconds varies, and the baseline may have caught it low.
	usual := max(p.baseline, p.beneath)
	near := usual + stuckAfter/2
	switch reading, err := p.replica.Lag(usual + stuckAfter); {
	case err != nil:
		return fmt.Errorf("cannot measure lag: %w", err)
	case reading > near:
		return fmt.Errorf("the replica is still at least %s behind, against %s before", units.Duration(reading), units.Duration(p.baseline))
	default:
		return nil
	}
}

// resumeReplay undoes pause-replication.
type resumeReplay struct {
	Resume bool `json:"resume_replay"`
	replicaID
	// Others are the undos for the step's other replicas.
	Others []resumeReplay `json:"others,omitempty"`
}

func (resumeReplay) needs() Resources { return Resources{Database: true} }

func (u resumeReplay) with(other replicaUndo) replicaUndo {
	u.Others = append(u.Others, other.(resumeReplay))
	return u
}

func (u resumeReplay) apply(system control.System) error   { return undoOnEach(system, u, u.Others) }
func (u resumeReplay) byHand() string                      { return byHandOnEach(u, u.Others) }
func (resumeReplay) applyTo(replica control.Replica) error { return replica.SetPaused(false) }
func (u resumeReplay) statements() string                  { return "run: " + u.server().ResumeByHand() + ";" }
