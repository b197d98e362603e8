//go:build !race

package main

import "testing"

// These send thousands of requests a second in real time, which the race detector cannot keep up with.
func TestSweepFullRate(t *testing.T) { runScripts(t, "testdata/sweep") }
