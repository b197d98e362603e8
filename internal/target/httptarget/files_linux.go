package httptarget

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// reserveFiles makes the kernel's table of open files large enough now. Each time that it
// doubles, a process with threads waits for an RCU grace period: tens of milliseconds.
func reserveFiles(count int) {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return
	}
	defer null.Close()
	if highest, err := unix.FcntlInt(null.Fd(), unix.F_DUPFD_CLOEXEC, int(min(uint64(count), limit.Cur-1))); err == nil {
		_ = unix.Close(highest)
	}
}

// leaveSpareFiles refuses a connection one of the process's last files, which undoing a fault and sampling
// a signal need. A new file gets the lowest free number, so that number says how many are open.
func leaveSpareFiles(_, _ string, socket syscall.RawConn) error {
	const spare = 64
	var limit unix.Rlimit
	var number uintptr
	known := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil && socket.Control(func(fd uintptr) { number = fd }) == nil
	if known && uint64(number) >= limit.Cur-min(spare, limit.Cur/3) {
		return syscall.EMFILE
	}
	return nil
}
