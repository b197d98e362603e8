package servers

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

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
