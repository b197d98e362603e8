// Package servers starts the real caches, databases and proxies of the shop on loopback, and
// leaves neither a process nor a file behind.
package servers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"
)

const (
	startLimit = 60 * time.Second
	pollEvery  = 10 * time.Millisecond
)

// cleanupScript outlives a cachedrill that was killed. Each line of its input
// lists the process groups that are running; the input ends when cachedrill does.
const cleanupScript = `trap '' HUP INT TERM
while read -r line; do groups=$line; done
for group in $groups; do kill "-$2" "-$group"; done
[ -z "$groups" ] || sleep 1
rm -rf -- "$1"`

// Workspace is a temporary folder and the processes that run in it.
type Workspace struct {
	Dir   string
	owner *account
	// halt is the signal that ends one of its servers at once.
	halt    syscall.Signal
	cleaner *exec.Cmd

	mu        sync.Mutex
	toCleaner io.WriteCloser
	running   []*Process
	reserved  []io.Closer
	closed    bool
}

// account is a user to run programs as. Nil is the current user.
type account struct {
	name     string
	uid, gid int
}

// NewWorkspace is for servers that run as the current user, and may be killed outright.
func NewWorkspace(kind string) (*Workspace, error) {
	if err := supported(); err != nil {
		return nil, err
	}
	return newWorkspace(kind, nil, syscall.SIGKILL)
}

func newWorkspace(kind string, owner *account, halt syscall.Signal) (*Workspace, error) {
	dir, err := tempDir("cachedrill-"+kind+"-", owner)
	if err != nil {
		return nil, fmt.Errorf("cannot make a folder for %s: %w; set TMPDIR to a writable folder", kind, err)
	}
	w := &Workspace{Dir: dir, owner: owner, halt: halt}
	w.cleaner = exec.Command("/bin/sh", "-c", cleanupScript, "cachedrill-janitor", dir, fmt.Sprint(int(halt)))
	w.cleaner.SysProcAttr = ownGroup(nil)
	w.toCleaner, err = w.cleaner.StdinPipe()
	if err == nil {
		err = w.cleaner.Start()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot start the shell that cleans up: %w", err), os.RemoveAll(dir))
	}
	return w, nil
}

// reportGroups needs w.mu.
func (w *Workspace) reportGroups() {
	line := ""
	for _, p := range w.running {
		line += fmt.Sprintf("%d ", p.PID)
	}
	_, _ = io.WriteString(w.toCleaner, line+"\n") // close does the same work without it
}

func (w *Workspace) haltAll() error {
	w.mu.Lock()
	running := slices.Clone(w.running)
	w.mu.Unlock()
	var errs []error
	for _, p := range slices.Backward(running) {
		errs = append(errs, p.End(w.halt))
	}
	return errors.Join(errs...)
}

// Close ends the processes and removes the folder. It is safe to repeat.
func (w *Workspace) Close() error {
	w.mu.Lock()
	already, reserved := w.closed, w.reserved
	w.closed = true
	w.mu.Unlock()
	if already {
		return nil
	}
	err := errors.Join(w.haltAll(), os.RemoveAll(w.Dir))
	for _, port := range reserved {
		_ = port.Close()
	}
	_ = w.toCleaner.Close()
	_ = w.cleaner.Wait()
	return err
}

// Poll calls done until it reports true or an error, for at most startLimit.
func Poll(ctx context.Context, done func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, startLimit)
	defer cancel()
	for {
		if ok, err := done(); ok || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollEvery):
		}
	}
}

// Loopback is the only address that a server listens on.
const Loopback = "127.0.0.1"

var errPortTaken = errors.New("another program took its port")

// pickPorts is replaced by tests that lose the race for a port.
var pickPorts = (*Workspace).freePorts

// Address is a port on loopback.
func Address(port int) string { return net.JoinHostPort(Loopback, strconv.Itoa(port)) }

// freePorts picks below the range that kernels give to outgoing connections,
// one of which could otherwise take a dead shard's port before it restarts.
func (w *Workspace) freePorts(count int) ([]int, error) {
	const lowest, choices, tries = 20000, 12000, 2000
	var ports []int
	var last error
	for range tries {
		port := lowest + rand.IntN(choices)
		last = w.reserve(port)
		if last != nil {
			continue
		}
		ports = append(ports, port)
		if len(ports) == count {
			return ports, nil
		}
	}
	return nil, fmt.Errorf("no free port on %s: %w", Loopback, last)
}

// reserve holds the UDP port of the same number until the workspace closes. That is how
// any cachedrill on the machine knows to leave a port alone while its server is dead.
func (w *Workspace) reserve(port int) error {
	reservation, err := net.ListenPacket("udp", Address(port))
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", Address(port))
	if err != nil {
		return errors.Join(err, reservation.Close())
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reserved = append(w.reserved, reservation)
	return listener.Close()
}

// OnFreePorts calls start, and again with other ports if it loses a race for one.
func (w *Workspace) OnFreePorts(count int, start func(ports []int) error) error {
	const attempts = 5
	for attempt := 1; ; attempt++ {
		ports, err := pickPorts(w, count)
		if err != nil {
			return err
		}
		err = start(ports)
		if !errors.Is(err, errPortTaken) || attempt == attempts {
			return err
		}
	}
}

// WriteSecret writes a file that only the workspace's owner can read.
func (w *Workspace) WriteSecret(name, line string) error {
	// The owner is another user, so follow no link of theirs out of the folder.
	root, err := os.OpenRoot(w.Dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	if err := root.WriteFile(name, []byte(line+"\n"), 0o600); err != nil || w.owner == nil {
		return err
	}
	return root.Chown(name, w.owner.uid, w.owner.gid)
}
