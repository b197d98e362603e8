package fault

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
)

const (
	usualTimeout = time.Minute
	// longestMarkerWatch ends before a marker's own expiry could pass for the fault.
	longestMarkerWatch = 9 * time.Minute
)

// delegated reports whether a command or someone else injects the fault, so
// that cachedrill needs only the privileges to confirm it.
func (s Step) delegated() bool { return len(s.Run) > 0 || s.Observe }

// endsItself reports whether the fault goes away without an undo.
func (s Step) endsItself() bool { return s.Observe || s.RestartsItself }

func (s Step) commandTimeout() time.Duration { return cmp.Or(s.Timeout, usualTimeout) }

// Commands lists the step's command lines by their keys.
func (s Step) Commands() map[string]command.Line {
	lines := map[string]command.Line{"run": s.Run, "undo": s.Undo, "check": s.Check}
	maps.DeleteFunc(lines, func(_ string, line command.Line) bool { return len(line) == 0 })
	return lines
}

func (s Step) validateDelegation(k kind, duration time.Duration) error {
	runs, undoes := len(s.Run) > 0, len(s.Undo) > 0
	switch {
	case s.Observe && (runs || undoes || s.RestartsItself):
		return problem.At("observe", "an observed fault is injected and ended by someone else; remove run, undo and restarts_itself, or observe")
	case s.Observe && s.For == nil:
		return problem.At("for", "the step does not say how long to look for the fault; give a time such as for: 60s")
	case undoes && !runs:
		return problem.At("undo", "there is no run for it to reverse; add run, or remove undo and cachedrill does both itself")
	case undoes && s.RestartsItself:
		return problem.At("restarts_itself", "both undo and restarts_itself say how the server returns; keep one")
	case runs && !undoes && !k.instant && !s.RestartsItself:
		remedy := "add undo: [PROGRAM, ARGUMENTS...]"
		if k.name == "kill-shard" {
			remedy += ", or restarts_itself: true"
		}
		return problem.At("run", "nothing would end the fault; %s", remedy)
	case s.Timeout != 0 && len(s.Commands()) == 0:
		return problem.At("timeout", "it limits the step's commands, and there are none; remove it")
	case s.Confirm != 0 && !runs:
		return problem.At("confirm", "it is the time that a command's fault may take to show; add run, or remove confirm")
	case s.Confirm > duration-max(s.At, s.heldFor()+s.At):
		return problem.At("confirm", "a fault that shows %s late would not fit into the run's %s; start earlier or raise duration",
			units.Duration(s.Confirm), units.Duration(duration))
	case !k.instant || !k.evicts:
		return nil
	case s.Observe && *s.For > longestMarkerWatch:
		return problem.At("for", "%s cannot be watched for over 9m, as its markers expire; shorten the time", s.Type)
	case runs && s.Confirm > longestMarkerWatch-s.commandTimeout():
		return problem.At("confirm", "%s cannot be watched for over 9m, as its markers expire; shorten timeout or confirm", s.Type)
	default:
		return nil
	}
}

// heldFor is the step's for, or zero.
func (s Step) heldFor() time.Duration {
	if s.For == nil {
		return 0
	}
	return *s.For
}

// checkCommands finds each program and secret, without running anything.
func (s Step) checkCommands(runner *command.Runner) error {
	var problems problem.List
	lines := s.Commands()
	for _, key := range slices.Sorted(maps.Keys(lines)) {
		if runner == nil {
			problems.Addf(key, "it runs a command; if you trust the profile, add --allow-exec")
		} else {
			problems.Add(key, runner.Check(lines[key]))
		}
	}
	return problems.Err()
}
