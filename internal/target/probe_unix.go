//go:build unix

package target

import (
	"net"
	"syscall"
)

// closeProbe tells whether the server has closed an idle connection. Without it,
// and without retries, every keep-alive timeout would count as an error.
type closeProbe struct {
	socket syscall.RawConn
	peek   func(descriptor uintptr)
	quiet  bool
	buffer [1]byte
}

func newCloseProbe(socket *net.TCPConn) (*closeProbe, error) {
	raw, err := socket.SyscallConn()
	p := &closeProbe{socket: raw}
	p.peek = func(descriptor uintptr) {
		// Anything that can be read from an idle connection announces its end.
		_, err := syscall.Read(int(descriptor), p.buffer[:])
		p.quiet = err == syscall.EAGAIN
	}
	return p, err
}

func (p *closeProbe) open() bool { return p.socket.Control(p.peek) == nil && p.quiet }
