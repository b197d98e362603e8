package runner

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"syscall"
)

// tryLock binds an abstract socket, on which nothing listens. Unlike a lock file, its name is
// the same for all users, ends with its holders, and has the same scope as loopback.
// A system that refuses such sockets goes without.
func tryLock(identity string) (file *os.File, taken bool) {
	socket, err := syscall.Socket(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, false
	}
	name := fmt.Sprintf("@cachedrill-%x", sha256.Sum256([]byte(identity)))
	if err := syscall.Bind(socket, &syscall.SockaddrUnix{Name: name}); err != nil {
		_ = syscall.Close(socket)
		return nil, errors.Is(err, syscall.EADDRINUSE)
	}
	return os.NewFile(uintptr(socket), name), false
}

// keepLocks keeps the locks that a watchdog inherited from passing on to a server that an undo starts.
func keepLocks(count int) {
	const firstInherited = 3
	for i := range count {
		syscall.CloseOnExec(firstInherited + i)
	}
}
