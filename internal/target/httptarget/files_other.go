//go:build !linux

package httptarget

import "syscall"

func reserveFiles(int) {}

func leaveSpareFiles(_, _ string, _ syscall.RawConn) error { return nil }
