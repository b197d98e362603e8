//go:build unix

package watchdog

import (
	"os/exec"
	"syscall"
)

// detach takes the watchdog out of the run's process group and terminal, which are often killed as one.
func detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }
