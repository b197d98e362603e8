//go:build !unix

package command

import (
	"os"
	"os/exec"
)

func isolate(*exec.Cmd) {}

// killWithChildren cannot reach the children here.
func killWithChildren(pid int) {
	if process, err := os.FindProcess(pid); err == nil {
		_ = process.Kill() // it may just have ended
	}
}
