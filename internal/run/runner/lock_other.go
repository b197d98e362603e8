//go:build !linux

package runner

import (
	"os"
)

// tryLock does nothing here, so two runs at once are not kept apart.
func tryLock(string) (file *os.File, taken bool) { return nil, false }

func keepLocks(int) {}
