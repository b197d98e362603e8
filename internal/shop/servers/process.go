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

// process is a child, in a process group of its own.
type process struct {
	name string
	pid  int
	log  string
	// exited is closed once the child is reaped; err is valid from then on.
	exited chan struct{}
	err    error
}

// start runs a program in the workspace, with its output in the named log.
func (w *workspace) start(logName, program string, args ...string) (*process, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil, errors.New("the servers were already shut down")
	}
	p := &process{name: filepath.Base(program), exited: make(chan struct{})}
	log, err := os.CreateTemp(w.dir, logName+"-*.log")
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	p.log = log.Name()

	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = w.dir, childEnvironment(), log, log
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
		w.running = slices.DeleteFunc(w.running, func(other *process) bool { return other == p })
		w.reportGroups()
		w.mu.Unlock()
		close(p.exited)
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	p.pid = cmd.Process.Pid
	w.running = append(w.running, p)
	w.reportGroups()
	return p, nil
}

// run runs a program to its end, and returns what it printed.
func (w *workspace) run(ctx context.Context, program string, args ...string) (string, error) {
	p, err := w.start(filepath.Base(program), program, args...)
	if err != nil {
		return "", err
	}
	if err := poll(ctx, func() (bool, error) { return !p.alive(), nil }); err != nil {
		return "", errors.Join(fmt.Errorf("waiting for %s: %w", p.name, err), p.end(w.halt))
	}
	if p.err != nil {
		return "", p.failure()
	}
	return p.output(), nil
}

// childEnvironment keeps the user's own PostgreSQL settings away from our
// servers, and their logs in the English that awaitLog looks for.
func childEnvironment() []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, "PG") })
	return append(env, "LC_ALL=C")
}

func (p *process) alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) output() string {
	text, _ := os.ReadFile(p.log) // a log that cannot be read says nothing
	return string(text)
}

// awaitLog waits for the process to print ready. Connecting would prove less:
// after a lost race, a stranger answers on the port.
func (p *process) awaitLog(ctx context.Context, ready string) error {
	return poll(ctx, func() (bool, error) {
		if !p.alive() {
			return false, p.failure()
		}
		return strings.Contains(p.output(), ready), nil
	})
}

// failure explains why the process exited.
func (p *process) failure() error {
	const linesShown = 6
	output := strings.TrimSpace(p.output())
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

// end signals the process's group and waits for it, resorting to SIGKILL. The signal is
// repeated, since initdb heeds it only between steps, and may have just begun another.
func (p *process) end(first syscall.Signal) error {
	const patience, again = 10 * time.Second, 200 * time.Millisecond
	for _, signal := range []syscall.Signal{first, syscall.SIGKILL} {
		for range patience / again {
			if p.alive() {
				signalGroup(p.pid, signal)
			}
			select {
			case <-p.exited:
				return nil
			case <-time.After(again):
			}
		}
	}
	return fmt.Errorf("%s (process %d) survived SIGKILL", p.name, p.pid)
}
