//go:build !unix

package command

import (
	"os"
	"os/exec"
)

func isolate(*exec.Cmd) {}

// KillWithChildren cannot reach the children here.
func KillWithChildren(pid int) {
	if process, err := os.FindProcess(pid); err == nil {
		_ = process.Kill() // it may just have ended
	}
}
