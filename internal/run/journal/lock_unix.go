//go:build unix

package journal

import (
	"errors"
	"os"
	"syscall"
)

// lock lasts until the file is closed or the process ends. A file system without locks goes without.
func lock(file *os.File) error { return flock(file, syscall.LOCK_EX) }

// lockShared is refused only by an owner, and not by other readers.
func lockShared(file *os.File) error { return flock(file, syscall.LOCK_SH) }

func flock(file *os.File, how int) error {
	if errors.Is(syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		return ErrInUse
	}
	return nil
}
