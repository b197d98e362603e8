package fault

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

var execKind = kind{
	name: "exec",
	// Each probe starts a program, which may call a cloud's API.
	probeEvery: 250 * time.Millisecond,
	effects:    MayOverload,
	validate: func(s Step, _ time.Duration) error {
		switch {
		case !s.delegated():
			return problem.At("run", "the step has no command; add run and undo, each as [PROGRAM, ARGUMENTS...]")
		case s.Observe && len(s.Check) == 0:
			return problem.At("check", "there is nothing to observe the fault with; add a check command that succeeds only while it is in force")
		default:
			return nil
		}
	},
	warnings: func(s Step) []string {
		if len(s.Check) > 0 {
			return nil
		}
		return []string{fmt.Sprintf("chaos step %q has no check, so it cannot be confirmed and the run cannot pass; "+
			"add a check command that succeeds only while the fault is in force", s.Name)}
	},
	prepare: func(s Step, system control.System) (fault, error) {
		e := &execFault{runner: system.Commands, check: s.Check, undo: s.Undo, timeout: s.commandTimeout()}
		e.open, e.cancel = context.WithCancel(context.Background())
		_, err := e.arm()
		return e, problem.Under("check", err)
	},
}

var errNoCheck = permanentError{errors.New("the step has no check command to confirm it with")}

// execFault is whatever the user's commands do. All that is known of it is
// whether its check succeeds.
type execFault struct {
	runner      *command.Runner
	check, undo command.Line
	timeout     time.Duration
	// open ends with the step, and takes a check that is still going with it.
	open   context.Context
	cancel func()
}

// parts keeps apart steps that would end, or be taken for, each other's fault.
func (e *execFault) parts() []string {
	var parts []string
	if len(e.check) > 0 {
		parts = append(parts, "what is checked by "+e.check.String())
	}
	if len(e.undo) > 0 {
		parts = append(parts, "what is undone by "+e.undo.String())
	}
	return parts
}

func (e *execFault) asked() string           { return "the check succeeding" }
func (e *execFault) leadTime() time.Duration { return 5 * time.Second }
func (e *execFault) close()                  { e.cancel() }

// succeeds runs the check. One that gave no answer shows neither a fault nor a recovery.
func (e *execFault) succeeds() (bool, error) {
	const shellCannotRun, shellCannotFind = 126, 127
	_, err := e.runner.Run(e.open, e.check, e.timeout)
	var exit *exec.ExitError
	switch {
	case err == nil:
		return true, nil
	case errors.As(err, &exit) && exit.Exited() && exit.ExitCode() != shellCannotRun && exit.ExitCode() != shellCannotFind:
		return false, nil
	default:
		return false, fmt.Errorf("the check gave no answer: %w", err)
	}
}

func (e *execFault) arm() (undoAction, error) {
	if len(e.check) == 0 {
		return nil, nil
	}
	inForce, err := e.succeeds()
	if inForce {
		err = errors.New("the check succeeds before the fault, so it cannot show it; make it succeed only while the fault is in force")
	}
	return nil, err
}

func (e *execFault) inject() error { return errors.New("only a command can inject this fault") }

func (e *execFault) confirm() (string, error) {
	if len(e.check) == 0 {
		return "", errNoCheck
	}
	switch inForce, err := e.succeeds(); {
	case err != nil:
		return "", err
	case !inForce:
		return "the check failing", errors.New("the check still fails")
	default:
		return e.asked(), nil
	}
}

func (e *execFault) inForce(time.Duration) error {
	inForce, err := e.succeeds()
	if err == nil && !inForce {
		return gone("the check no longer succeeds")
	}
	return err
}

func (e *execFault) recovered() error {
	if len(e.check) == 0 {
		return errNoCheck
	}
	inForce, err := e.succeeds()
	if inForce {
		return errors.New("the check still succeeds")
	}
	return err
}
