//go:build unix

package runner

import (
	"testing"

	"github.com/cachedrill/cachedrill/internal/run/journal"
)

// writerFunc lets a test act at the moment that something is said.
type writerFunc func()

func (f writerFunc) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

func TestUndoWaitsForAWatchdogButNotForTheRun(t *testing.T) {
	dir := t.TempDir()
	owner, err := journal.Create(dir, journal.Header{})
	if err != nil {
		t.Fatal(err)
	}
	never := writerFunc(func() { t.Fatal("it waits for a run that is alive") })
	AwaitWatchdog(dir, never)

	watchdog := watchdogAtWork{log: watchdogLog(dir)}
	for _, state := range []runState{runStopped, runResumed} {
		watchdog.note(string(state))
		AwaitWatchdog(dir, never)
	}

	watchdog.note(string(runKilled))
	AwaitWatchdog(dir, writerFunc(func() { go func() { _ = owner.Close() }() }))
	if _, err := journal.Peek(dir); err != nil {
		t.Errorf("it did not wait for the watchdog: %v", err)
	}
}
