package control

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/command"
)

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
	line := u.Line
	if len(u.Variables) > 0 {
		line = slices.Concat(command.Line{"env"}, u.Variables, line)
	}
	if strings.Contains(line.String(), "${env:") {
		return "in the profile's folder, with each ${env:NAME} filled in, run: " + line.String()
	}
	return "in the profile's folder, run: " + line.String()
}

// CommandLine is the user's command, if that is what the undo runs.
func (u Undo) CommandLine() (line command.Line, runs bool) {
	if u.Command == nil {
		return nil, false
	}
	return u.Command.Line, true
}

// WithCommandLine returns a copy of an undo that runs a command, with another line.
func (u Undo) WithCommandLine(line command.Line) Undo {
	changed := *u.Command
	changed.Line = line
	return Undo{Command: &changed}
}
