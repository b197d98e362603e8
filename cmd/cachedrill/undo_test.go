//go:build unix

package main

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
	c := &console{err: writerFunc(func() { t.Fatal("it waits for a run that is alive") })}
	c.awaitWatchdog(dir)

	watchdog := &console{out: watchdogLog(dir)}
	for _, state := range []runState{runStopped, runResumed} {
		watchdog.logEvent(string(state))
		c.awaitWatchdog(dir)
	}

	watchdog.logEvent(string(runKilled))
	c.err = writerFunc(func() { go func() { _ = owner.Close() }() })
	c.awaitWatchdog(dir)
	if _, err := journal.Peek(dir); err != nil {
		t.Errorf("it did not wait for the watchdog: %v", err)
	}
}
