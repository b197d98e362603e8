package servers

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"syscall"
)

const (
	valkeyReady  = "Ready to accept connections"
	valkeySynced = "REPLICA sync: Finished with success"
)

// quickReplication also keeps dumps off the disk, from where old values would return.
var quickReplication = []string{"--repl-diskless-sync-delay", "0", "--repl-diskless-load", "swapdb", "--repl-ping-replica-period", "1"}

// Valkey is a standalone server.
type Valkey struct {
	workspace *workspace
	port      int
}

// StartValkey starts a standalone server with extra arguments such as "--requirepass", "x".
func StartValkey(ctx context.Context, extraArgs ...string) (*Valkey, error) {
	w, program, err := valkeyWorkspace()
	if err != nil {
		return nil, err
	}
	v := &Valkey{workspace: w}
	err = w.onFreePorts(1, func(ports []int) error {
		v.port = ports[0]
		p, err := w.start("valkey", program, append(valkeyArgs(v.port), extraArgs...)...)
		if err != nil {
			return err
		}
		return p.awaitLog(ctx, valkeyReady)
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting Valkey: %w", err), w.close())
	}
	return v, nil
}

// Addr is the server's host and port.
func (v *Valkey) Addr() string { return address(v.port) }

// URL reaches the server, without credentials.
func (v *Valkey) URL() string { return "redis://" + v.Addr() }

// Close ends the server and removes its folder. It is safe to repeat.
func (v *Valkey) Close() error { return v.workspace.close() }

func valkeyWorkspace() (w *workspace, program string, err error) {
	if err := supported(); err != nil {
		return nil, "", err
	}
	program, err = findValkey()
	if err != nil {
		return nil, "", err
	}
	w, err = newWorkspace("valkey", nil, syscall.SIGKILL)
	return w, program, err
}

func valkeyArgs(port int) []string {
	return []string{"--bind", loopback, "--port", strconv.Itoa(port), "--save", "", "--appendonly", "no"}
}
