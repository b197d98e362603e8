//go:build !linux

package target

import "syscall"

func reserveFiles(int) {}

func leaveSpareFiles(_, _ string, _ syscall.RawConn) error { return nil }
