//go:build unix

package journal

import (
	"errors"
	"os"
	"syscall"
)

// lock lasts until the file is closed or the process ends. A file system without locks goes without.
func lock(file *os.File) error {
	if errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		return ErrInUse
	}
	return nil
}
