//go:build unix

package command

import (
	"os/exec"
	"syscall"
)

// isolate gives the command a process group, so that a terminal's Ctrl-C cannot
// cut an undo short, and a timeout ends its children too.
func isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(cmd.SysProcAttr)
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}

// KillWithChildren ends the process group of a command that this package started.
func KillWithChildren(pid int) { _ = syscall.Kill(-pid, syscall.SIGKILL) } // it may just have ended
