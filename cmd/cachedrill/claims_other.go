//go:build !linux

package main

import "os"

// claim does nothing here, so two runs at once are not kept apart.
func claim(string) (file *os.File, taken bool) { return nil, false }

func keepClaims(int) {}
