package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

// Memcached is a server that can be started again on its port.
type Memcached struct {
	workspace *workspace
	program   string
	args      []string
	port      int
	process   *process
}

// StartMemcached starts a server with extra arguments such as "-A".
func StartMemcached(ctx context.Context, extraArgs ...string) (*Memcached, error) {
	w, program, err := workspaceFor("memcached", "memcached")
	if err != nil {
		return nil, err
	}
	m := &Memcached{workspace: w, program: program, args: extraArgs}
	err = w.onFreePorts(1, func(ports []int) error {
		m.port = ports[0]
		return m.Restart(ctx)
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting memcached: %w", err), w.close())
	}
	return m, nil
}

// Restart ends the server if it is running, and starts an empty one.
func (m *Memcached) Restart(ctx context.Context) (err error) {
	if m.process != nil {
		err = m.process.end(syscall.SIGKILL)
	}
	// memcached prints nothing when it is ready, but writes this file once it listens.
	pidFile := filepath.Join(m.workspace.dir, "pid")
	err = errors.Join(err, os.RemoveAll(pidFile))
	if err != nil {
		return err
	}
	// Any user but root ignores -u.
	args := []string{"-l", loopback, "-p", strconv.Itoa(m.port), "-U", "0", "-t", "1", "-u", "root", "-P", pidFile}
	m.process, err = m.workspace.start("memcached", m.program, append(args, m.args...)...)
	if err != nil {
		return err
	}
	return poll(ctx, func() (bool, error) {
		if !m.process.alive() {
			return false, m.process.failure()
		}
		_, err := os.Stat(pidFile)
		return err == nil, nil
	})
}

// Addr is the server's host and port.
func (m *Memcached) Addr() string { return address(m.port) }

// URL reaches the server, without credentials.
func (m *Memcached) URL() string { return "memcached://" + m.Addr() }

// PID is the id of the server's process.
func (m *Memcached) PID() int { return m.process.pid }

// Close ends the server and removes its folder. It is safe to repeat.
func (m *Memcached) Close() error { return m.workspace.close() }

// workspaceFor finds a program, which Debian may keep off the PATH of ordinary users, and makes a folder for it.
func workspaceFor(program, debianPackage string) (w *workspace, path string, err error) {
	err = supported()
	if err != nil {
		return nil, "", err
	}
	for _, path := range append(find(program), "/usr/sbin/"+program) {
		if executable(path) {
			w, err = newWorkspace(program, nil, syscall.SIGKILL)
			return w, path, err
		}
	}
	return nil, "", fmt.Errorf("%s is not installed; install it with `sudo apt-get install %s`", program, debianPackage)
}
