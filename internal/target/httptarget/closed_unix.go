//go:build unix

package httptarget

import (
	"net"
	"syscall"
)

// closeDetector tells whether the server has closed an idle connection. Without it,
// every keep-alive timeout would cost a read a second try, and fail a write.
type closeDetector struct {
	socket syscall.RawConn
	peek   func(descriptor uintptr)
	quiet  bool
	buffer [1]byte
}

func newCloseDetector(socket *net.TCPConn) (*closeDetector, error) {
	raw, err := socket.SyscallConn()
	p := &closeDetector{socket: raw}
	p.peek = func(descriptor uintptr) {
		// Anything that can be read from an idle connection announces its end.
		_, err := syscall.Read(int(descriptor), p.buffer[:])
		p.quiet = err == syscall.EAGAIN
	}
	return p, err
}

func (p *closeDetector) isOpen() bool { return p.socket.Control(p.peek) == nil && p.quiet }
