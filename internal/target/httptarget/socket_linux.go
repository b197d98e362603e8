//go:build !386

package httptarget

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

const (
	// aheadBytes holds most pages, so that one system call takes a reply whole.
	aheadBytes = 128 << 10
	// timerSlack is how much too early the read timer may be left. Moving it takes a lock and two readings of the clock.
	timerSlack = 50 * time.Millisecond
)

// aheadBuffers are borrowed only once there is something to read, and never kept while waiting for more.
// So a few serve any number of connections, and stay in the processor's cache.
var aheadBuffers = sync.Pool{New: func() any { return new([aheadBytes]byte) }}

// quickSocket is a connection for strict turns of request and reply, at two system
// calls a turn. A plain one makes three: it tries to read straight after writing,
// when the reply cannot be there yet. Waiting first is safe only if the poller is
// armed before the request leaves, so Write holds the request back for Read to send.
type quickSocket struct {
	*net.TCPConn
	raw  syscall.RawConn
	step func(descriptor uintptr) (done bool)
	// timer is when the poller ends a wait: at the deadline, or up to timerSlack before.
	deadline, timer time.Time

	unsent, into []byte
	received     int
	errno        syscall.Errno

	// budget pays for ahead. It is nil except between peek and endTurn.
	budget *memoryBudget
	ahead  *[aheadBytes]byte
	// unread lies in ahead, or in first if the budget has no memory for that.
	unread []byte
	first  [1]byte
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
	early := deadline.Sub(s.timer)
	if early >= 0 && early <= timerSlack {
		return nil
	}
	return s.setTimer()
}

func (s *quickSocket) setTimer() error {
	s.timer = s.deadline
	return s.SetReadDeadline(s.deadline)
}

func (s *quickSocket) Write(data []byte) (int, error) {
	s.unsent = append(s.unsent, data...)
	return len(data), nil
}

func (s *quickSocket) peek(budget *memoryBudget) (_ []byte, err error) {
	s.budget = budget
	s.unread, err = s.receive(s.first[:])
	return s.unread, err
}

func (s *quickSocket) skip() { s.unread = nil }

func (s *quickSocket) endTurn() (hadMore bool) {
	hadMore = len(s.unread) > 0
	s.returnBuffer()
	s.budget = nil
	return hadMore
}

func (s *quickSocket) Read(into []byte) (int, error) {
	if len(s.unread) == 0 {
		received, err := s.receive(into)
		if s.ahead == nil {
			return len(received), err
		}
		s.unread = received
	}
	n := copy(into, s.unread)
	s.unread = s.unread[n:]
	if len(s.unread) == 0 {
		s.returnBuffer()
	}
	return n, nil
}

// receive returns what came, which is in ahead if that is set, and otherwise in into.
func (s *quickSocket) receive(into []byte) ([]byte, error) {
	s.into = into
	err := s.raw.Read(s.step)
	s.into = nil
	switch {
	case err != nil && errors.Is(err, os.ErrDeadlineExceeded) && s.timer.Before(s.deadline):
		err = s.setTimer()
	case err != nil:
	case len(s.unsent) > 0:
		err = s.sendRest()
	case s.errno != 0:
		err = &net.OpError{Op: "read", Net: "tcp", Err: os.NewSyscallError("recvfrom", s.errno)}
	case s.received == 0:
		err = io.EOF
	case s.ahead != nil:
		return s.ahead[:s.received], nil
	default:
		return into[:s.received], nil
	}
	if err != nil {
		return nil, err
	}
	return s.receive(into)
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
	into := s.into
	// A larger read is of a body, and is better made straight into its place.
	if len(into) <= initialHeaderBytes && s.borrowBuffer() {
		into = s.ahead[:]
	}
	received, _, errno := syscall.RawSyscall6(syscall.SYS_RECVFROM, descriptor,
		uintptr(unsafe.Pointer(unsafe.SliceData(into))), uintptr(len(into)), 0, 0, 0)
	s.received, s.errno = int(received), errno
	if errno != 0 || received == 0 {
		s.returnBuffer()
	}
	return errno != syscall.EAGAIN
}

func (s *quickSocket) borrowBuffer() bool {
	if s.budget == nil {
		return false
	}
	if s.budget.free.Add(-aheadBytes) < 0 {
		s.budget.free.Add(aheadBytes)
		return false
	}
	s.ahead = aheadBuffers.Get().(*[aheadBytes]byte)
	return true
}

func (s *quickSocket) returnBuffer() {
	s.unread = nil
	if s.ahead != nil {
		aheadBuffers.Put(s.ahead)
		s.ahead = nil
		s.budget.free.Add(aheadBytes)
	}
}
