package chaos

import (
	"context"
	"fmt"
	"time"

	"github.com/cachedrill/cachedrill/internal/command"
)

// Delegated reports whether a command or someone else injects the fault, so
// that cachedrill needs only the privileges to confirm it.
func (s Step) Delegated() bool { return len(s.Run) > 0 || s.Observe }

// Commands lists the step's command lines by their keys.
func (s Step) Commands() map[string]command.Line {
	lines := map[string]command.Line{}
	for key, line := range map[string]command.Line{"run": s.Run, "undo": s.Undo} {
		if len(line) > 0 {
			lines[key] = line
		}
	}
	return lines
}

// UndoCommand is a step's undo line, with what it needs to run.
type UndoCommand struct {
	Line    command.Line  `json:"line"`
	Timeout time.Duration `json:"timeout"`
	// Variables are added to the environment, as NAME=value.
	Variables []string `json:"variables,omitempty"`
}

func (u *UndoCommand) apply(runner *command.Runner) error {
	_, err := runner.Run(context.Background(), u.Line, u.Timeout, u.Variables...)
	return err
}

func (u *UndoCommand) byHand() string {
	return fmt.Sprintf("in the profile's folder, run: %s", u.Line)
}
