//go:build unix

package main

import (
	"syscall"

	"github.com/rogpeppe/go-internal/testscript"
)

// suspend NAME stops a started process as Ctrl-Z would, and resume NAME lets it go on.
func init() {
	scriptCommands["suspend"] = func(ts *testscript.TestScript, _ bool, args []string) {
		process := startedAs(ts, args[0]).Process
		ts.Check(process.Signal(syscall.SIGSTOP))
		ts.Defer(func() { _ = process.Signal(syscall.SIGCONT) }) // or a script that failed would wait for it forever
	}
	scriptCommands["resume"] = func(ts *testscript.TestScript, _ bool, args []string) {
		ts.Check(startedAs(ts, args[0]).Process.Signal(syscall.SIGCONT))
	}
}
