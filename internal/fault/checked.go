package fault

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

const (
	// checkLeadTime is time enough for a check that calls a cloud's API.
	checkLeadTime = 5 * time.Second
	// maxReading is how much of a check's output is handed back to it. An environment has limited room.
	maxReading = 4 << 10
)

// checked reports whether the user's check confirms the step, in place of any measurement of cachedrill's own.
func (s Step) checked() bool { return len(s.Check) > 0 }

// validateChecked takes the place of the kind's own validation. The keys that say what to
// inject or measure are the commands' business, but the diagnosis relies on a lag.
func (s Step) validateChecked(k kind, length time.Duration) error {
	switch {
	case !s.delegated():
		return problem.At("check", "it confirms a fault that your command or someone else injects; add run, or remove check")
	case s.ShardOf != "" || s.picksBusiest() || s.rolls():
		return problem.At("check", "with a check, cachedrill does not look at the cache, and so cannot find the shard; name the server in your commands, or remove check")
	case k.effects&DelaysReplica != 0:
		return k.validate(s, length)
	default:
		return nil
	}
}

// checkWarnings is for a step whose type cachedrill could not measure on any system.
func (s Step) checkWarnings() (warnings []string) {
	if s.Type == execKind.name && !s.checked() {
		warnings = append(warnings, s.unconfirmable())
	}
	if s.isOneOff() && s.For != nil {
		warnings = append(warnings, fmt.Sprintf("chaos step %q has no undo, so nothing reverses its command, and for only sets the span that assertions see", s.Name))
	}
	return warnings
}

func (s Step) unconfirmable() string {
	when := "while the fault is in force"
	if s.kind().instant {
		when = "once the fault has happened"
	}
	return fmt.Sprintf("chaos step %q has no check, so it cannot be confirmed and the run cannot pass; add a check command that succeeds only %s", s.Name, when)
}

// prepareChecked prepares a fault of any type that is known only by the user's check, or not at all.
func prepareChecked(s Step, system control.System) (fault, error) {
	c := &checkedFault{runner: system.Commands, check: s.Check, undo: s.Undo, timeout: s.commandTimeout()}
	c.open, c.cancel = context.WithCancel(context.Background())
	if !s.checked() && s.Type != execKind.name {
		c.caveat = s.unconfirmable() + ", or give the profile the server's address"
	}
	err := c.checkBefore()
	if !s.kind().instant {
		return lastingChecked{c}, problem.Under("check", err)
	}
	// Before the load, a cache may well look as if it had been flushed.
	if errors.Is(err, errCheckSucceedsEarly) {
		c.caveat, err = fmt.Sprintf("the check of chaos step %q succeeds already; unless it fails by the time of the step, the step is skipped and the run cannot pass", s.Name), nil
	}
	return instantChecked{c}, problem.Under("check", err)
}

var (
	errOnlyByCommand      = errors.New("only a command can inject this fault")
	errNoCheck            = permanentError{errors.New("the step has no check command to confirm it with")}
	errCheckSucceedsEarly = errors.New("the check succeeds before the fault, so it cannot show it; make it succeed only because of the fault")
)

// checkedFault is whatever the user's commands do. All that is known of it is whether its check succeeds.
type checkedFault struct {
	runner      *command.Runner
	check, undo command.Line
	timeout     time.Duration
	// open ends with the step, and takes a check that is still going with it.
	open   context.Context
	cancel func()
	caveat string
	// before is what the check printed before the fault, and took how long it ran then. Commands always run in real time.
	before atomic.Pointer[string]
	took   atomic.Int64
}

// parts keeps apart steps that would end, or be taken for, each other's fault.
func (c *checkedFault) parts() []string {
	var parts []string
	if len(c.check) > 0 {
		parts = append(parts, "what is checked by "+c.check.String())
	}
	if len(c.undo) > 0 {
		parts = append(parts, "what is undone by "+c.undo.String())
	}
	return parts
}

func (c *checkedFault) asked() string   { return "the check succeeding" }
func (c *checkedFault) warning() string { return c.caveat }
func (c *checkedFault) close()          { c.cancel() }

// probeEvery is long, since each probe starts a program.
func (c *checkedFault) probeEvery() time.Duration { return 250 * time.Millisecond }

func (c *checkedFault) confirmTime() time.Duration {
	return min(c.timeout, checkLeadTime+2*time.Duration(c.took.Load()))
}

// runCheck fails if the check gave no answer, which shows neither a fault nor a recovery.
func (c *checkedFault) runCheck(before string) (printed string, succeeded bool, err error) {
	const shellCannotRun, shellCannotFind = 126, 127
	out, err := c.runner.Run(c.open, c.check, c.timeout, "CACHEDRILL_BEFORE="+before)
	printed = strings.TrimSpace(strings.ReplaceAll(string(out[:min(len(out), maxReading)]), "\x00", ""))
	var exit *exec.ExitError
	switch {
	case err == nil:
		return printed, true, nil
	case errors.As(err, &exit) && exit.Exited() && exit.ExitCode() != shellCannotRun && exit.ExitCode() != shellCannotFind:
		return printed, false, nil
	default:
		return "", false, fmt.Errorf("the check gave no answer: %w", err)
	}
}

// succeeds hands the check its earlier output. Traffic refills a flushed cache at
// once, so the only lasting sign may be a counter or an id that has changed.
func (c *checkedFault) succeeds() (bool, error) {
	if len(c.check) == 0 {
		return false, errNoCheck
	}
	_, succeeded, err := c.runCheck(*c.before.Load())
	return succeeded, err
}

func (c *checkedFault) arm() (undoAction, error) { return nil, c.checkBefore() } //nolint:unparam // the step's own command is the undo

// checkBefore makes sure that the check fails while there is no fault, and keeps what it printed.
func (c *checkedFault) checkBefore() error {
	if len(c.check) == 0 {
		return nil
	}
	began := time.Now()
	printed, succeeded, err := c.runCheck("")
	c.took.Store(int64(time.Since(began)))
	c.before.Store(&printed)
	if succeeded {
		err = errCheckSucceedsEarly
	}
	return err
}

func (c *checkedFault) inject() error { return errOnlyByCommand }

func (c *checkedFault) confirm() (string, error) {
	switch succeeded, err := c.succeeds(); {
	case err != nil:
		return "", err
	case !succeeded:
		return "the check failing", errors.New("the check still fails")
	default:
		return c.asked(), nil
	}
}

// instantChecked is over once it has happened, so its check need not fail again.
type instantChecked struct{ *checkedFault }

// leadTime is short, so that there is little time for anything but the fault to make the check succeed.
func (c instantChecked) leadTime() time.Duration {
	return defaultLeadTime/2 + 2*time.Duration(c.took.Load())
}

// lastingChecked is in force for as long as its check succeeds.
type lastingChecked struct{ *checkedFault }

func (c lastingChecked) leadTime() time.Duration { return checkLeadTime }

func (c lastingChecked) inForce(time.Duration) error {
	succeeded, err := c.succeeds()
	if err == nil && !succeeded {
		return gone("the check no longer succeeds")
	}
	return err
}

func (c lastingChecked) recovered() error {
	succeeded, err := c.succeeds()
	if succeeded {
		return errors.New("the check still succeeds")
	}
	return err
}
