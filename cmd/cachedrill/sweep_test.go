//go:build !race

package main

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
)

func TestSweepVirtual(t *testing.T) {
	slow.Skip(t)
	testscript.Run(t, scriptsIn("testdata/virtual"))
}

// These measure in real time, at rates that the race detector cannot keep up with, and need the machine to themselves.
func TestSweepFullRate(t *testing.T) {
	slow.Skip(t)
	testscript.RunT(oneAtATime{t}, scriptsIn("testdata/sweep"))
}

type oneAtATime struct{ *testing.T }

func (oneAtATime) Parallel()     {}
func (oneAtATime) Verbose() bool { return testing.Verbose() }

func (t oneAtATime) Run(name string, test func(testscript.T)) {
	t.T.Run(name, func(t *testing.T) { test(oneAtATime{t}) })
}
