package main

import (
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// started has the background processes of all scripts, by the path of their standard error.
var started sync.Map

// start NAME ARGS... runs cachedrill in the background, writing to NAME.out and NAME.err.
// Unlike "exec &", its output can be watched and its exit code checked.
func cmdStart(ts *testscript.TestScript, _ bool, args []string) {
	if signal.Ignored(syscall.SIGHUP) { // as under nohup, which the command would inherit
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	command := exec.Command("cachedrill", args[1:]...)
	command.Dir, command.Env = ts.MkAbs("."), os.Environ()
	for _, name := range []string{"GORACE", "TMPDIR", "URL", "CACHE", "PRIMARY", "REPLICA", "TOKEN", "PROXIED", "TOXIPROXY", "CACHE_PID"} {
		command.Env = append(command.Env, name+"="+ts.Getenv(name))
	}
	create := func(name string) *os.File {
		file, err := os.Create(ts.MkAbs(name))
		ts.Check(err)
		ts.Defer(func() { file.Close() })
		return file
	}
	command.Stdout, command.Stderr = create(args[0]+".out"), create(args[0]+".err")
	ts.Check(command.Start())
	started.Store(ts.MkAbs(args[0]+".err"), command)
	ts.Defer(func() {
		if command.Process.Signal(syscall.SIGTERM) == nil {
			_ = command.Wait() // only to leave nothing behind
		}
	})
}

// await PATTERN FILE waits until the file matches.
func cmdAwait(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile(args[0])
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if text, _ := os.ReadFile(ts.MkAbs(args[1])); pattern.Match(text) {
			return
		}
	}
	logs, _ := filepath.Glob(ts.MkAbs("*.err"))
	for _, log := range logs {
		ts.Logf("%s", ts.ReadFile(log))
	}
	ts.Fatalf("%s never matched %s", args[1], args[0])
}

func startedAs(ts *testscript.TestScript, name string) *exec.Cmd {
	process, _ := started.Load(ts.MkAbs(name + ".err"))
	return process.(*exec.Cmd)
}

// signal NAME SIGNAL CODE signals a started process, and then does as ends.
func cmdSignal(ts *testscript.TestScript, _ bool, args []string) {
	signals := map[string]syscall.Signal{"HUP": syscall.SIGHUP, "INT": syscall.SIGINT, "TERM": syscall.SIGTERM, "KILL": syscall.SIGKILL}
	ts.Check(startedAs(ts, args[0]).Process.Signal(signals[args[1]]))
	cmdEnds(ts, false, []string{args[0], args[2]})
}

// ends NAME CODE waits for a started process and checks its exit code, which is -1 if it was killed.
func cmdEnds(ts *testscript.TestScript, _ bool, args []string) {
	command := startedAs(ts, args[0])
	_ = command.Wait() // the code is checked below
	if code := command.ProcessState.ExitCode(); strconv.Itoa(code) != args[1] {
		ts.Fatalf("exit code %d, want %s\n%s%s", code, args[1], ts.ReadFile(args[0]+".out"), ts.ReadFile(args[0]+".err"))
	}
}
