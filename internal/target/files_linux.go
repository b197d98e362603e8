package target

import (
	"os"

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
