package runner

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/journal"
)

// A run takes whatever it finds for the system's original state, and puts that back. So it must not
// begin while another run is changing the same things, nor after one that left its changes behind.

// locks keep other runs on this machine off what a run changes. Each lasts until
// its file is closed, here and in the watchdog.
type locks []*os.File

// lockSystem must come before preflight, which reads the originals.
func lockSystem(p *profile.Profile) (held locks, err error) {
	for _, part := range connect.ChangedParts(p) {
		file, taken := tryLock(part.Identity)
		// A watchdog that has just reported its work done takes a moment to end.
		for try := 0; taken && try < 10; try++ {
			time.Sleep(20 * time.Millisecond)
			file, taken = tryLock(part.Identity)
		}
		if taken {
			held.release()
			return nil, fmt.Errorf("another run on this machine is changing %s, and this one would take its changes for the original state; wait for it to end", part.Name)
		}
		if file != nil {
			held = append(held, file)
		}
	}
	return held, nil
}

// release is safe to repeat.
func (l locks) release() {
	for _, file := range l {
		_ = file.Close() // nothing was written
	}
}

// RefuseAbandoned searches beside a new run's folder for a run that left changes which nobody is undoing.
func RefuseAbandoned(dir string) error {
	parent := filepath.Join(dir, "..")
	entries, _ := os.ReadDir(parent) // whatever could be read
	var refusals []error
	for _, entry := range entries {
		beside := filepath.Join(parent, entry.Name())
		for _, earlier := range append(saved.Trials(beside), beside) {
			if info, err := os.Stat(filepath.Join(earlier, journal.File)); err != nil || !info.Mode().IsRegular() {
				continue
			}
			switch pending, err := journal.Peek(earlier); {
			case errors.Is(err, journal.ErrInUse), errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
			case err != nil:
				refusals = append(refusals, fmt.Errorf("an earlier run may have left changes behind: %w; then move its folder away", err))
			case !pending.Empty():
				refusals = append(refusals, fmt.Errorf("the run in %s left changes that this one would take for the original state; first run: %s", earlier, undoCommand(earlier)))
			}
		}
	}
	return errors.Join(refusals...)
}
