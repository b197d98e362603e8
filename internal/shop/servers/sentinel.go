package servers

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
)

// SentinelPrimary is the name under which StartSentinel's Sentinel watches its primary.
const SentinelPrimary = "shop"

// Sentinel is a primary, its replicas and one Sentinel.
type Sentinel struct {
	workspace *Workspace
	// Addr and URL reach the Sentinel.
	Addr, URL string
	// Servers has the first primary's address, and then its replicas'.
	Servers []string
}

// StartSentinel returns once the Sentinel knows every replica. options.Shards is not used.
func StartSentinel(ctx context.Context, options ValkeyOptions) (*Sentinel, error) {
	w, program, err := valkeyWorkspace()
	if err != nil {
		return nil, err
	}
	// Sentinel has every server rewrite its file, so each needs one.
	launch := func(port int, config string, args []string, ready ...string) error {
		name := "valkey-" + strconv.Itoa(port)
		path := filepath.Join(w.Dir, name+".conf")
		if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
			return err
		}
		p, err := w.Start(name, program, slices.Concat([]string{path}, args, valkeyTLSArgs(port, options.Certificate))...)
		for _, line := range ready {
			if err == nil {
				err = p.AwaitLog(ctx, line)
			}
		}
		return err
	}
	s := &Sentinel{workspace: w}
	err = w.OnFreePorts(2+options.Replicas, func(ports []int) error {
		if err := w.haltAll(); err != nil {
			return err
		}
		own, primary := ports[0], ports[1]
		s.Addr, s.URL, s.Servers = Address(own), valkeyScheme(options.Certificate)+Address(own), nil
		seen := []string{"+monitor"}
		for _, port := range ports[1:] {
			config, ready := "", valkeyReady
			if port != primary {
				config, ready = fmt.Sprintf("replicaof %s %d\n", Loopback, primary), valkeySynced
				seen = append(seen, "+slave slave "+Address(port))
			}
			args := slices.Concat(valkeyArgs(port), quickReplication, []string{"--dbfilename", strconv.Itoa(port) + ".rdb"})
			if err := launch(port, config, args, ready); err != nil {
				return err
			}
			s.Servers = append(s.Servers, Address(port))
		}
		config := fmt.Sprintf("bind %s\nport %d\nsentinel monitor %s %[1]s %[4]d 1\n", Loopback, own, SentinelPrimary, primary)
		return launch(own, config, []string{"--sentinel"}, seen...)
	})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting Sentinel: %w", err), w.Close())
	}
	return s, nil
}

// Close ends the servers and removes their folder. It is safe to repeat.
func (s *Sentinel) Close() error { return s.workspace.Close() }
