//go:build unix

package servers

import "syscall"

func supported() error { return nil }

// ownGroup keeps a terminal's Ctrl-C from the child, which must live until faults are undone.
func ownGroup(owner *account) *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Setpgid: true}
	if owner != nil {
		attributes.Credential = &syscall.Credential{Uid: uint32(owner.uid), Gid: uint32(owner.gid)}
	}
	return attributes
}

func signalGroup(leader int, signal syscall.Signal) {
	_ = syscall.Kill(-leader, signal) // the caller waits for the exit, and reports its absence
}
