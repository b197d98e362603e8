//go:build !386

package httptarget

import (
	"io"
	"net"
	"os"
	"syscall"
	"time"
	"unsafe"
)

// quickSocket is a connection for strict turns of request and reply, at two system
// calls a turn. A plain one makes three: it tries to read straight after writing,
// when the reply cannot be there yet. Waiting first is safe only if the poller is
// armed before the request leaves, so Write holds the request back for Read to send.
type quickSocket struct {
	*net.TCPConn
	raw      syscall.RawConn
	step     func(descriptor uintptr) (done bool)
	deadline time.Time

	unsent, into []byte
	received     int
	errno        syscall.Errno
}

func newQuickSocket(socket *net.TCPConn) (net.Conn, error) {
	raw, err := socket.SyscallConn()
	s := &quickSocket{TCPConn: socket, raw: raw}
	s.step = s.sendOrReceive
	return s, err
}

// SetDeadline spares the write timer, which only an unusually large request needs.
func (s *quickSocket) SetDeadline(deadline time.Time) error {
	s.deadline = deadline
	return s.SetReadDeadline(deadline)
}

func (s *quickSocket) Write(data []byte) (int, error) {
	s.unsent = append(s.unsent, data...)
	return len(data), nil
}

func (s *quickSocket) Read(into []byte) (int, error) {
	s.into = into
	if err := s.raw.Read(s.step); err != nil {
		return 0, err
	}
	switch {
	case len(s.unsent) > 0:
		if err := s.sendRest(); err != nil {
			return 0, err
		}
		return s.Read(into)
	case s.errno != 0:
		return 0, &net.OpError{Op: "read", Net: "tcp", Err: os.NewSyscallError("recvfrom", s.errno)}
	case s.received == 0:
		return 0, io.EOF
	}
	return s.received, nil
}

// sendRest sends with an ordinary write whatever did not leave at once.
func (s *quickSocket) sendRest() error {
	rest := s.unsent
	s.unsent = nil
	if err := s.SetWriteDeadline(s.deadline); err != nil {
		return err
	}
	_, err := s.TCPConn.Write(rest)
	return err
}

// sendOrReceive is called again whenever the socket may have become readable. The
// socket never blocks, so the scheduler need not be told of these system calls.
func (s *quickSocket) sendOrReceive(descriptor uintptr) (done bool) {
	if len(s.unsent) > 0 {
		sent, _, errno := syscall.RawSyscall6(syscall.SYS_SENDTO, descriptor,
			uintptr(unsafe.Pointer(unsafe.SliceData(s.unsent))), uintptr(len(s.unsent)), syscall.MSG_NOSIGNAL, 0, 0)
		if errno == 0 {
			s.unsent = append(s.unsent[:0], s.unsent[sent:]...)
		}
		return len(s.unsent) > 0
	}
	received, _, errno := syscall.RawSyscall6(syscall.SYS_RECVFROM, descriptor,
		uintptr(unsafe.Pointer(unsafe.SliceData(s.into))), uintptr(len(s.into)), 0, 0, 0)
	s.received, s.errno = int(received), errno
	return errno != syscall.EAGAIN
}
