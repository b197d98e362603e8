package testservers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

// Memcached is a server that can be started again on its port.
type Memcached struct {
	workspace *servers.Workspace
	program   string
	args      []string
	port      int
	process   *servers.Process
}

// StartMemcached starts a server with extra arguments such as "-A".
func StartMemcached(ctx context.Context, extraArgs ...string) (*Memcached, error) {
	w, program, err := workspaceFor("memcached", "memcached")
	if err != nil {
		return nil, err
	}
	m := &Memcached{workspace: w, program: program, args: extraArgs}
	err = w.OnFreePorts(1, func(ports []int) error {
		m.port = ports[0]
		return m.Restart(ctx)
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting memcached: %w", err), w.Close())
	}
	return m, nil
}

// Restart ends the server if it is running, and starts an empty one.
func (m *Memcached) Restart(ctx context.Context) (err error) {
	if m.process != nil {
		err = m.process.End(syscall.SIGKILL)
	}
	// memcached prints nothing when it is ready, but writes this file once it listens.
	pidFile := filepath.Join(m.workspace.Dir, "pid")
	err = errors.Join(err, os.RemoveAll(pidFile))
	if err != nil {
		return err
	}
	// Any user but root ignores -u.
	args := []string{"-l", servers.Loopback, "-p", strconv.Itoa(m.port), "-U", "0", "-t", "1", "-u", "root", "-P", pidFile}
	m.process, err = m.workspace.Start("memcached", m.program, append(args, m.args...)...)
	if err != nil {
		return err
	}
	return servers.Poll(ctx, func() (bool, error) {
		if !m.process.Alive() {
			return false, m.process.Failure()
		}
		_, err := os.Stat(pidFile)
		return err == nil, nil
	})
}

// Addr is the server's host and port.
func (m *Memcached) Addr() string { return servers.Address(m.port) }

// URL reaches the server, without credentials.
func (m *Memcached) URL() string { return "memcached://" + m.Addr() }

// PID is the id of the server's process.
func (m *Memcached) PID() int { return m.process.PID }

// Close ends the server and removes its folder. It is safe to repeat.
func (m *Memcached) Close() error { return m.workspace.Close() }
