//go:build !linux

package servers

import "syscall"

// dieWithParent leaves the work to cleanupScript where the kernel will not do it.
func dieWithParent(*syscall.SysProcAttr, syscall.Signal) {}
