package command

import "syscall"

// dieWithParent is for the commands that no watchdog knows of, such as those of preflight.
func dieWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }
