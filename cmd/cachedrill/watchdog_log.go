package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// watchdogLog is the log of the run in this folder. The file exists only once there is something to tell.
type watchdogLog string

func (l watchdogLog) path() string { return filepath.Join(string(l), "watchdog.log") }

func (l watchdogLog) Write(text []byte) (int, error) {
	file, err := os.OpenFile(l.path(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	written, err := file.Write(text)
	return written, errors.Join(err, file.Close())
}

func (c *console) logEvent(text string) {
	fmt.Fprintf(c.out, "%s: %s\n", time.Now().UTC().Format(time.RFC3339), text)
}

// runState begins each line of the log that tells what became of the run.
type runState string

const (
	runStopped runState = "the run is stopped"
	runResumed runState = "the run has resumed"
	runKilled  runState = "the run was killed"
)

// lastRunState is what the watchdog last noted of the run in dir, and the line that says so.
func lastRunState(dir string) (last runState, line string) {
	text, _ := os.ReadFile(watchdogLog(dir).path()) // without a log, it has noted nothing
	for entry := range strings.Lines(string(text)) {
		_, event, _ := strings.Cut(strings.TrimSpace(entry), ": ")
		for _, state := range []runState{runStopped, runResumed, runKilled} {
			if strings.HasPrefix(event, string(state)) {
				last, line = state, event
			}
		}
	}
	return last, line
}

// liveRunAdvice is for someone who wants to undo a run that still owns its journal.
func liveRunAdvice(dir string) string {
	state, line := lastRunState(dir)
	if state == runStopped {
		return fmt.Sprintf("%s %s says what was undone", line, watchdogLog(dir).path())
	}
	return "wait for it, or stop the run with Ctrl-C or SIGTERM"
}
