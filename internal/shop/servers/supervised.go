package servers

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// supervisorScript starts the server again whenever it has ended, unless it is held down.
const supervisorScript = `while :; do [ -e held ] || "$@"; sleep 0.05; done`

// SupervisedValkey is a standalone server that returns on the same port, as one in a container does.
type SupervisedValkey struct {
	Valkey
	// Kill is a command line that sends it SIGKILL and holds it down, and Start one that lets it return.
	Kill, Start []string
}

// StartSupervisedValkey starts a standalone server with extra arguments.
func StartSupervisedValkey(ctx context.Context, extraArgs ...string) (*SupervisedValkey, error) {
	w, program, err := valkeyWorkspace()
	if err != nil {
		return nil, err
	}
	held, pid := filepath.Join(w.Dir, "held"), filepath.Join(w.Dir, "pid")
	v := &SupervisedValkey{
		Valkey: Valkey{workspace: w},
		Kill:   []string{"/bin/sh", "-c", `touch "$1" && kill -9 "$(cat "$2")" && rm "$2"`, "kill", held, pid},
		Start:  []string{"rm", "-f", held},
	}
	err = w.OnFreePorts(1, func(ports []int) error {
		if err := w.haltAll(); err != nil {
			return err
		}
		v.port = ports[0]
		args := slices.Concat([]string{"-c", supervisorScript, "supervisor", program}, valkeyArgs(v.port), []string{"--pidfile", pid}, extraArgs)
		p, err := w.Start("valkey", "/bin/sh", args...)
		if err != nil {
			return err
		}
		return Poll(ctx, func() (bool, error) {
			output := p.Output()
			if strings.Contains(output, "Address already in use") {
				return false, errPortTaken
			}
			return strings.Contains(output, valkeyReady), nil
		})
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting Valkey: %w", err), w.Close())
	}
	return v, nil
}
