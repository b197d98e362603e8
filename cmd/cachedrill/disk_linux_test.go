package main

import (
	"os"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"
)

func init() { scriptCommands["fill"] = cmdFill }

// fill NAME FILE keeps a started process from making any file larger than FILE is now, much as a full disk does.
func cmdFill(ts *testscript.TestScript, _ bool, args []string) {
	info, err := os.Stat(ts.MkAbs(args[1]))
	ts.Check(err)
	size := uint64(info.Size())
	ts.Check(unix.Prlimit(startedAs(ts, args[0]).Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: size}, nil))
}
