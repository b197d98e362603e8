//go:build !unix

package watchdog

import (
	"os"
	"os/exec"
)

func detach(*exec.Cmd) {}

func killGroup(pid int) {
	if process, err := os.FindProcess(pid); err == nil {
		_ = process.Kill()
	}
}
