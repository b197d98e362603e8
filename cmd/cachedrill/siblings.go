package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/run/journal"
	"github.com/cachedrill/cachedrill/internal/search/capacity"
)

// refuseAbandoned looks beside a new run's folder for a run that left changes which nobody is undoing.
// The new run would take that drill's values and settings for the originals, and put those back.
func refuseAbandoned(dir string) error {
	parent := filepath.Join(dir, "..")
	entries, _ := os.ReadDir(parent) // whatever could be read
	var refusals []error
	for _, entry := range entries {
		sibling := filepath.Join(parent, entry.Name())
		for _, run := range append(capacity.Folder(sibling).Runs(), sibling) {
			if info, err := os.Stat(filepath.Join(run, journal.File)); err != nil || !info.Mode().IsRegular() {
				continue
			}
			switch pending, err := journal.Peek(run); {
			case errors.Is(err, journal.ErrInUse), errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
			case err != nil:
				refusals = append(refusals, fmt.Errorf("an earlier run may have left changes behind: %w; then move its folder away", err))
			case !pending.Empty():
				refusals = append(refusals, fmt.Errorf("the run in %s left changes that this one would take for the original state; first run: %s", run, undoCommand(run)))
			}
		}
	}
	return errors.Join(refusals...)
}

func undoCommand(dir string) string {
	return fmt.Sprintf("cachedrill undo %s, with that run's environment variables and --allow flags", command.Line{dir})
}

// undoAdvice goes with a saved run that did not put everything back.
func undoAdvice(dir string) error {
	switch pending, err := journal.Peek(dir); {
	case err != nil:
		return nil
	case pending.Empty():
		return errors.New("the run's journal has nothing left to undo now")
	}
	return errors.New("to put it back: " + undoCommand(dir))
}
