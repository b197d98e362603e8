//go:build unix

package runner

import (
	"errors"
	"io"
	"path/filepath"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/report/saved"
	"github.com/cachedrill/cachedrill/internal/run/journal"
)

// writerFunc lets a test act at the moment that something is said.
type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

// The launcher of many workers has only a copy of their journal, which it does not hold.
func TestUndoAllLeavesALivingLauncherAlone(t *testing.T) {
	parent := t.TempDir()
	folder, err := saved.Create(filepath.Join(parent, "nightly"), "", time.Now())
	if err != nil {
		t.Fatal(err)
	}
	if err := journal.Hold(folder.Recording); err != nil {
		t.Fatal(err)
	}
	if err := (Undo{Dir: parent}).All(io.Discard); !errors.Is(err, journal.ErrInUse) {
		t.Errorf("beside a living run: %v", err)
	}
	if err := errors.Join(folder.Recording.Close(), Undo{Dir: parent}.All(io.Discard)); err != nil {
		t.Errorf("once it has ended: %v", err)
	}
}

func TestUndoWaitsForAWatchdogButNotForTheRun(t *testing.T) {
	dir := t.TempDir()
	owner, err := journal.Create(dir, journal.Header{})
	if err != nil {
		t.Fatal(err)
	}
	never := writerFunc(func() { t.Fatal("it waits for a run that is alive") })
	awaitWatchdog(dir, never)

	watchdog := watchdogAtWork{log: watchdogLog(dir)}
	for _, state := range []runState{runStopped, runResumed} {
		watchdog.note(string(state))
		awaitWatchdog(dir, never)
	}

	watchdog.note(string(runKilled))
	awaitWatchdog(dir, writerFunc(func() { go func() { _ = owner.Close() }() }))
	if _, err := journal.Peek(dir); err != nil {
		t.Errorf("it did not wait for the watchdog: %v", err)
	}
}
