package main

import (
	"fmt"
	"os"
	"time"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/connect"
)

// claims keep other runs on this machine off what a run changes. Each lasts until
// its file is closed, here and in the watchdog.
type claims []*os.File

// claimSystem must come before preflight, which reads the originals.
func claimSystem(p *profile.Profile) (held claims, err error) {
	for _, part := range connect.ChangedParts(p) {
		file, taken := claim(part.Identity)
		// A watchdog that has just reported its work done takes a moment to end.
		for try := 0; taken && try < 10; try++ {
			time.Sleep(20 * time.Millisecond)
			file, taken = claim(part.Identity)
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

func (c claims) release() {
	for _, file := range c {
		_ = file.Close() // nothing was written
	}
}
