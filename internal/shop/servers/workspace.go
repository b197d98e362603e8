// Package servers starts real caches, databases and proxies on loopback, and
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

// workspace is a temporary folder and the processes that run in it.
type workspace struct {
	dir   string
	owner *account
	// halt is the signal that ends one of its servers at once.
	halt    syscall.Signal
	cleaner *exec.Cmd

	mu        sync.Mutex
	toCleaner io.WriteCloser
	running   []*process
	reserved  []io.Closer
	closed    bool
}

// account is a user to run programs as. Nil is the current user.
type account struct {
	name     string
	uid, gid int
}

func newWorkspace(kind string, owner *account, halt syscall.Signal) (*workspace, error) {
	dir, err := tempDir("cachedrill-"+kind+"-", owner)
	if err != nil {
		return nil, fmt.Errorf("cannot make a folder for %s: %w; set TMPDIR to a writable folder", kind, err)
	}
	w := &workspace{dir: dir, owner: owner, halt: halt}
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
func (w *workspace) reportGroups() {
	line := ""
	for _, p := range w.running {
		line += fmt.Sprintf("%d ", p.pid)
	}
	_, _ = io.WriteString(w.toCleaner, line+"\n") // close does the same work without it
}

func (w *workspace) haltAll() error {
	w.mu.Lock()
	running := slices.Clone(w.running)
	w.mu.Unlock()
	var errs []error
	for _, p := range slices.Backward(running) {
		errs = append(errs, p.end(w.halt))
	}
	return errors.Join(errs...)
}

func (w *workspace) close() error {
	w.mu.Lock()
	already, reserved := w.closed, w.reserved
	w.closed = true
	w.mu.Unlock()
	if already {
		return nil
	}
	err := errors.Join(w.haltAll(), os.RemoveAll(w.dir))
	for _, port := range reserved {
		_ = port.Close()
	}
	_ = w.toCleaner.Close()
	_ = w.cleaner.Wait()
	return err
}

// poll calls done until it reports true or an error, for at most startLimit.
func poll(ctx context.Context, done func() (bool, error)) error {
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

const loopback = "127.0.0.1"

var errPortTaken = errors.New("another program took its port")

// pickPorts is replaced by tests that lose the race for a port.
var pickPorts = (*workspace).freePorts

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }

// freePorts picks below the range that kernels give to outgoing connections,
// one of which could otherwise take a dead shard's port before it restarts.
func (w *workspace) freePorts(count int) ([]int, error) {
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
	return nil, fmt.Errorf("no free port on %s: %w", loopback, last)
}

// reserve holds the UDP port of the same number until the workspace closes. That is how
// any cachedrill on the machine knows to leave a port alone while its server is dead.
func (w *workspace) reserve(port int) error {
	reservation, err := net.ListenPacket("udp", address(port))
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address(port))
	if err != nil {
		return errors.Join(err, reservation.Close())
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.reserved = append(w.reserved, reservation)
	return listener.Close()
}

// onFreePorts calls start, and again with other ports if it loses a race for one.
func (w *workspace) onFreePorts(count int, start func(ports []int) error) error {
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
