package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Process is a child, in a process group of its own.
type Process struct {
	name string
	PID  int
	log  string
	// exited is closed once the child is reaped; err is valid from then on.
	exited chan struct{}
	err    error
}

// Start runs a program in the workspace, with its output in the named log.
func (w *Workspace) Start(logName, program string, args ...string) (*Process, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil, errors.New("the servers were already shut down")
	}
	p := &Process{name: filepath.Base(program), exited: make(chan struct{})}
	log, err := os.CreateTemp(w.Dir, logName+"-*.log")
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	p.log = log.Name()

	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = w.Dir, childEnvironment(), log, log
	cmd.SysProcAttr = ownGroup(w.owner)
	dieWithParent(cmd.SysProcAttr, w.halt)
	started := make(chan error)
	go func() {
		// Linux signals the child when the thread that started it ends, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err != nil {
			return
		}
		p.err = cmd.Wait()
		w.mu.Lock()
		w.running = slices.DeleteFunc(w.running, func(other *Process) bool { return other == p })
		w.reportGroups()
		w.mu.Unlock()
		close(p.exited)
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	p.PID = cmd.Process.Pid
	w.running = append(w.running, p)
	w.reportGroups()
	return p, nil
}

// Run runs a program to its end, and returns what it printed.
func (w *Workspace) Run(ctx context.Context, program string, args ...string) (string, error) {
	p, err := w.Start(filepath.Base(program), program, args...)
	if err != nil {
		return "", err
	}
	if err := Poll(ctx, func() (bool, error) { return !p.Alive(), nil }); err != nil {
		return "", errors.Join(fmt.Errorf("waiting for %s: %w", p.name, err), p.End(w.halt))
	}
	if p.err != nil {
		return "", p.Failure()
	}
	return p.Output(), nil
}

// childEnvironment keeps the user's own PostgreSQL settings away from our
// servers, and their logs in the English that AwaitLog looks for.
func childEnvironment() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "PG") })
	return append(env, "LC_ALL=C")
}

// Alive reports whether the process is still running.
func (p *Process) Alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// Output is what the process has printed so far.
func (p *Process) Output() string {
	text, _ := os.ReadFile(p.log) // a log that cannot be read says nothing
	return string(text)
}

// AwaitLog waits for the process to print ready. Connecting would prove less:
// after a lost race, a stranger answers on the port.
func (p *Process) AwaitLog(ctx context.Context, ready string) error {
	return Poll(ctx, func() (bool, error) {
		if !p.Alive() {
			return false, p.Failure()
		}
		return strings.Contains(p.Output(), ready), nil
	})
}

// Failure explains why the process exited.
func (p *Process) Failure() error {
	const linesShown = 6
	output := strings.TrimSpace(p.Output())
	if strings.Contains(strings.ToLower(output), "address already in use") {
		return fmt.Errorf("%s: %w", p.name, errPortTaken)
	}
	lines := strings.Split(output, "\n")
	status := "exit status 0"
	if p.err != nil {
		status = p.err.Error()
	}
	return fmt.Errorf("%s stopped (%s):\n%s", p.name, status, strings.Join(lines[max(0, len(lines)-linesShown):], "\n"))
}

// End signals the process's group and waits for it, resorting to SIGKILL. The signal is
// repeated, since initdb heeds it only between steps, and may have just begun another.
func (p *Process) End(first syscall.Signal) error {
	const patience, again = 10 * time.Second, 200 * time.Millisecond
	for _, signal := range []syscall.Signal{first, syscall.SIGKILL} {
		for range patience / again {
			if p.Alive() {
				signalGroup(p.PID, signal)
			}
			select {
			case <-p.exited:
				return nil
			case <-time.After(again):
			}
		}
	}
	return fmt.Errorf("%s (process %d) survived SIGKILL", p.name, p.PID)
}
