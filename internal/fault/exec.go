package fault

import (
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
)

// execKind has no prepare, since cachedrill has no measurement of its own for it. See prepareChecked.
var execKind = kind{
	name:    "exec",
	effects: MayOverload,
	validate: func(s Step, _ time.Duration) error {
		switch {
		case !s.delegated():
			return problem.At("run", "the step has no command; add run and check, and undo if the fault lasts, each as [PROGRAM, ARGUMENTS...]")
		case s.Observe:
			return problem.At("check", "there is nothing to observe the fault with; add a check command that succeeds only while it is in force")
		default:
			return nil
		}
	},
}

// isOneOff reports whether the step is an exec that nothing reverses, such as a deploy or a script that clears a cache.
func (s Step) isOneOff() bool { return s.Type == execKind.name && len(s.Run) > 0 && len(s.Undo) == 0 }
