package main

import "github.com/cachedrill/cachedrill/assertions"

// exitCode is also an error without words, so that a command can return it,
// alone or joined to a message. Any other error exits with exitUsage.
type exitCode int

const (
	exitPass         exitCode = 0
	exitFail         exitCode = 1
	exitUsage        exitCode = 2
	exitInconclusive exitCode = 3
	exitNotUndone    exitCode = 4
	// exitSignal is added to the number of the signal that interrupted the run.
	exitSignal exitCode = 128
)

const exitCodeHelp = `Exit codes:
  0         pass
  1         fail: a bound was broken
  2         bad usage, profile or preflight: no load was sent
  3         inconclusive: nothing failed, but evidence is missing
  4         a fault or a write could not be undone
  130, 143  interrupted: faults undone, partial run saved`

func (exitCode) Error() string { return "" }

func exitFor(verdict assertions.Verdict) exitCode {
	switch verdict {
	case assertions.Pass:
		return exitPass
	case assertions.Fail:
		return exitFail
	}
	return exitInconclusive
}
