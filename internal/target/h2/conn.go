// Package h2 is the client's side of one HTTP/2 connection (RFC 9113), made for sending load.
//
// One goroutine writes all the requests that are waiting with one system call, and another reads
// the replies straight into their streams. A request needs no allocation, context or timer of its own.
// The package neither dials nor retries: it says whether a request that failed is safe to send again.
package h2

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http2"
)

const (
	// MaxHeaderBytes is the most that a reply's headers may have, as Header.Size counts them.
	MaxHeaderBytes = 256 << 10
	// maxStreams bounds the streams of a connection whatever the server allows, and so the search for those that are overdue.
	maxStreams = 1000
	// receiveWindow is how far the server may send ahead, on the connection and on each stream.
	receiveWindow = 4 << 20
	readBytes     = 64 << 10
	// closeWithin is how long a server has to take the last frames of a connection.
	closeWithin = time.Second
	// pingWithin is how long it has to answer the PING that follows a timeout.
	pingWithin = time.Second

	// These are the protocol's own.
	frameHeaderBytes = 9
	maxFrameBytes    = 16 << 10
	initialWindow    = 1<<16 - 1
	maxWindow        = math.MaxInt32
	maxStreamID      = math.MaxInt32
)

var (
	// ErrNotHTTP2 is for a server that greets in another protocol.
	ErrNotHTTP2 = errors.New("turn HTTP/2 on there, or set http2: false")
	// ErrNoFreeStream is for a request that the connection did not send, and that another may.
	ErrNoFreeStream = errors.New("the connection takes no more streams")
	// ErrEnded wraps the reason why a connection ended under a request.
	ErrEnded = errors.New("the HTTP/2 connection ended")
	// ErrHeadersTooLarge is for headers of more than MaxHeaderBytes.
	ErrHeadersTooLarge = errors.New("the headers are too large")

	errGoAway = errors.New("the server sent GOAWAY")
)

// Conn is one connection. Many goroutines may use it at once.
type Conn struct {
	socket net.Conn
	// limit is 0 once the connection is draining.
	limit    atomic.Int32
	answered atomic.Bool
	// work wakes the writer.
	work chan struct{}

	// mu guards the rest, and every Stream from the start of Do until it is finished.
	mu sync.Mutex
	// queued are the streams that have no id yet. None of their bytes has been sent.
	queued []*Stream
	open   map[uint32]*Stream
	// uploading are the open streams that have some of their body left to send.
	uploading []*Stream
	nextID    uint32
	// out has the frames that the writer sends next, and framer appends to it.
	out    *bytes.Buffer
	framer *http2.Framer
	// sendWindow is the connection's, and streamWindow that with which a stream begins.
	sendWindow, streamWindow int64
	// emptiesTable is set if the next request must say that its header table has no room.
	emptiesTable bool
	// draining is set once no stream may begin, and ended once none is left either.
	draining, ended bool
	// alarm rings at alarmAt, which is no later than any stream's deadline, or zero.
	alarm   *time.Timer
	alarmAt time.Time
	// awaitsPing is set from a PING until its answer, which is due at pingDue. No other is sent before then.
	awaitsPing bool
	pingDue    time.Time
}

// Open greets the server, and returns once that has stated its stream limit. After an error the caller closes the socket.
func Open(socket net.Conn, deadline time.Time) (*Conn, error) {
	c := newConn(socket)
	r := newReader(c, bufio.NewReaderSize(socket, readBytes))
	c.out.WriteString(http2.ClientPreface)
	_ = c.framer.WriteSettings( // writing to memory does not fail, here or elsewhere
		http2.Setting{ID: http2.SettingEnablePush},
		http2.Setting{ID: http2.SettingInitialWindowSize, Val: receiveWindow},
		http2.Setting{ID: http2.SettingMaxHeaderListSize, Val: MaxHeaderBytes})
	_ = c.framer.WriteWindowUpdate(0, receiveWindow-initialWindow)
	err := socket.SetDeadline(deadline)
	if err != nil {
		return nil, err
	}
	// If the server has hung up, its reason can still be read, and says more.
	_, unwritten := c.out.WriteTo(socket)
	err = r.readGreeting()
	if err != nil {
		return nil, err
	}
	err = errors.Join(unwritten, socket.SetDeadline(time.Time{}))
	if err != nil {
		return nil, err
	}
	go c.writeAll()
	go r.readAll()
	return c, nil
}

func newConn(socket net.Conn) *Conn {
	c := &Conn{
		socket: socket, work: make(chan struct{}, 1), open: map[uint32]*Stream{}, nextID: 1,
		out: new(bytes.Buffer), sendWindow: initialWindow, streamWindow: initialWindow, emptiesTable: true,
	}
	c.framer = http2.NewFramer(c.out, nil)
	c.limit.Store(maxStreams)
	return c
}

// Limit is how many requests the connection carries at once. It is 0 if it takes no more.
func (c *Conn) Limit() int { return int(c.limit.Load()) }

// Answered reports whether any reply has begun on the connection.
func (c *Conn) Answered() bool { return c.answered.Load() }

// Do sends the stream's request, and returns when its whole reply has come, or at the deadline.
func (c *Conn) Do(s *Stream, deadline time.Time) error {
	c.enqueue(s, deadline)
	<-s.done
	return s.err
}

func (c *Conn) enqueue(s *Stream, deadline time.Time) {
	s.begin(deadline)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.draining {
		s.finish(ErrNoFreeStream, true)
		return
	}
	c.queued = append(c.queued, s)
	if len(c.queued) == 1 {
		c.wakeWriter()
	}
	c.ringBy(deadline)
}

// Close fails the requests that are left. It does not wait for the server.
func (c *Conn) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.end(net.ErrClosed)
}

func (c *Conn) wakeWriter() {
	select {
	case c.work <- struct{}{}:
	default:
	}
}

// ringBy seldom touches the timer, since a later request mostly has a later deadline.
func (c *Conn) ringBy(deadline time.Time) {
	switch {
	case c.alarm == nil:
		c.alarm = time.AfterFunc(time.Until(deadline), c.expire)
	case c.alarmAt.IsZero() || deadline.Before(c.alarmAt):
		c.alarm.Reset(time.Until(deadline))
	default:
		return
	}
	c.alarmAt = deadline
}

// expire cancels the streams that are overdue, and sets the alarm for the next.
func (c *Conn) expire() {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, waiting := time.Now(), len(c.queued)+len(c.open)
	c.alarmAt = time.Time{}
	c.queued = slices.DeleteFunc(c.queued, func(s *Stream) bool {
		if now.Before(s.deadline) {
			c.ringBy(s.deadline)
			return false
		}
		s.finish(os.ErrDeadlineExceeded, true)
		return true
	})
	for _, s := range c.open {
		if now.Before(s.deadline) {
			c.ringBy(s.deadline)
		} else {
			c.cancel(s, http2.ErrCodeCancel, os.ErrDeadlineExceeded)
		}
	}
	c.checkAlive(now, len(c.queued)+len(c.open) < waiting)
}

// checkAlive tells a slow request from a dead connection, which would otherwise
// take requests for as long as TCP goes on trying, even after the server is back.
func (c *Conn) checkAlive(now time.Time, timedOut bool) {
	switch {
	case c.draining, now.Before(c.pingDue):
	case c.awaitsPing:
		c.drain()
	case timedOut:
		c.awaitsPing, c.pingDue = true, now.Add(pingWithin)
		_ = c.framer.WritePing(false, [8]byte{})
		c.wakeWriter()
	}
	if c.awaitsPing && !c.draining {
		c.ringBy(c.pingDue)
	}
}

// cancel finishes an open stream, and tells the server so.
func (c *Conn) cancel(s *Stream, code http2.ErrCode, err error) {
	_ = c.framer.WriteRSTStream(s.id, code)
	c.wakeWriter()
	c.finish(s, err, false)
}

// finish hands an open stream back to its caller, after which it must not be touched.
func (c *Conn) finish(s *Stream, err error, untouched bool) {
	delete(c.open, s.id)
	if len(s.unsent) > 0 {
		c.uploading = slices.DeleteFunc(c.uploading, func(other *Stream) bool { return other == s })
	}
	s.finish(err, untouched)
	c.endIfDrained()
}

// drain lets the open streams run to their end, and turns all others away.
func (c *Conn) drain() {
	c.stopTaking()
	c.endIfDrained()
}

func (c *Conn) stopTaking() {
	c.draining = true
	c.limit.Store(0)
	for _, s := range c.queued {
		s.finish(ErrNoFreeStream, true)
	}
	c.queued = nil
}

func (c *Conn) endIfDrained() {
	if c.draining && len(c.open) == 0 {
		c.end(net.ErrClosed)
	}
}

// end fails all streams, and has the writer say goodbye and close the socket.
func (c *Conn) end(reason error) {
	if c.ended {
		return
	}
	c.ended = true
	c.stopTaking()
	for _, s := range c.open {
		c.finish(s, fmt.Errorf("%w: %w", ErrEnded, reason), false)
	}
	if c.alarm != nil {
		c.alarm.Stop()
	}
	code, _ := errors.AsType[http2.ConnectionError](reason)
	_ = c.framer.WriteGoAway(0, http2.ErrCode(code), nil)
	_ = c.socket.SetWriteDeadline(time.Now().Add(closeWithin)) // it fails only if the socket is closed already
	c.wakeWriter()
}
