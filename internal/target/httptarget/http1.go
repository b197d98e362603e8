package httptarget

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/target"
)

// Limits on a reply, before and after decompression.
const (
	maxBody            = 64 << 20
	maxHeaderBytes     = 256 << 10
	initialHeaderBytes = 4 << 10
	// maxHeaders bounds what parsing makes of them: a line of four bytes takes a hundred.
	maxHeaders = 1000
)

// connection is one keep-alive connection with the buffers of its current request.
type connection struct {
	stream net.Conn
	// detector checks the socket under stream, which may be TLS.
	detector *closeDetector
	pool     *pool
	// serial counts the origin's connections in the order in which they were opened.
	serial int64
	// lastUsed is when the latest request began, and is zero until the connection has been in a pool.
	lastUsed time.Time
	// replies counts those that have begun on it.
	replies int

	// outgrown are the readers that reader lies on top of, smallest first. One of maxHeaderBytes is borrowed for one reply.
	outgrown []*bufio.Reader

	rendered
	reader *bufio.Reader
	// peeker is the stream, if that is one.
	peeker peeker
	// arrived is as much of the reply as came at first.
	arrived []byte
	body    body
	current target.Message
	// isWhole says which of the two has read the reply.
	isWhole  bool
	whole    wholeReply
	response fasthttp.Response
	// encoding lists those of response.
	encoding []byte
}

// peeker is a socket that shows the start of a reply in a buffer of its own, which is larger than the reader's.
type peeker interface {
	// peek waits for the reply. What it returns is still to be read, unless skip is called.
	peek(budget *memoryBudget) ([]byte, error)
	// skip passes over those bytes, which stay valid until endTurn.
	skip()
	// endTurn gives the buffer back, and reports whether any of it was left unread.
	endTurn() (hadMore bool)
}

func (r *route) overHTTP1(a *attempt, reply *target.Reply, raw *capture) {
	c := r.send(a, reply)
	if c == nil {
		return
	}
	encoding, err := r.receive(c, a, raw)
	if err != nil {
		c.letGo()
		c.close()
		fail(reply, err, a.deadline)
		return
	}
	r.conclude(&c.current, &c.body, encoding, &c.rendered, a, reply, raw)
	if raw != nil {
		raw.Raw = c.raw()
	}
	r.origin.release(c, a.began)
}

// receive reads the reply that has begun into c.current and c.body, where it stays until the connection is released.
func (r *route) receive(c *connection, a *attempt, raw *capture) (encoding []byte, err error) {
	c.body.budget = a.memory
	headOnly := r.methodOf(a.request) == http.MethodHead
	c.isWhole = c.whole.read(c.arrived, headOnly)
	if !c.isWhole {
		// A request that waits for the rest must not keep the socket's buffer alive.
		c.arrived = nil
		c.whole.forget()
		err = c.readHeaders(headOnly)
		if err == nil {
			err = c.readBody(r.wantsBody(c.response.StatusCode(), a, raw))
		}
		c.current.Status, c.current.Headers = c.response.StatusCode(), &c.response.Header
		return c.encoding, err
	}
	c.skipArrived()
	c.current.Status, c.current.Headers = c.whole.status, &c.whole
	if !r.wantsBody(c.whole.status, a, raw) {
		return c.whole.encoding, c.body.write(c.whole.body, -1, false)
	}
	c.body.borrow(c.whole.body)
	return c.whole.encoding, nil
}

// send returns the connection on which the reply has begun. If there is none, it has filled in the reply.
func (r *route) send(a *attempt, reply *target.Reply) *connection {
	o := r.origin
	for {
		c, err := o.take(a, reply.Resent)
		if err != nil {
			reply.Unsent = !reply.Resent
			fail(reply, err, a.deadline)
			return nil
		}
		r.renderAttempt(&c.rendered, a)
		if c.replies == 0 && o.handler == nil {
			err = o.sendFirst(c, a)
		} else {
			err = c.send(a)
		}
		if err == nil {
			c.replies++
			if c.replies == 2 {
				o.keepsAlive.Store(true)
			}
			return c
		}
		c.close()
		wasIdle := !c.lastUsed.IsZero() && target.IsHangUp(err)
		if wasIdle && a.began.Sub(c.lastUsed) < maxWriteIdle {
			o.closesUnannounced.Store(true)
		}
		if wasIdle && a.repeatable() {
			reply.Resent = true
			continue
		}
		if o.secure && c.replies == 0 {
			err = lateHandshakeError(err)
		}
		reply.Unsent = errors.Is(err, target.ErrHandshake) && !reply.Resent
		fail(reply, err, a.deadline)
		return nil
	}
}

// send writes c.request and waits for the first bytes of the reply.
func (c *connection) send(a *attempt) error {
	err := c.stream.SetDeadline(a.deadline)
	if err == nil {
		_, err = c.stream.Write(c.request)
	}
	switch {
	case err != nil:
	case c.peeker != nil:
		c.arrived, err = c.peeker.peek(a.memory)
	default:
		_, err = c.reader.Peek(1)
		c.arrived, _ = c.reader.Peek(c.reader.Buffered())
	}
	return err
}

func (c *connection) skipArrived() {
	if c.peeker != nil {
		c.peeker.skip()
	} else {
		_, _ = c.reader.Discard(len(c.arrived)) // they are in its buffer
	}
	c.arrived = nil
}

func (c *connection) readBody(keep bool) error {
	stream := c.response.BodyStream()
	if stream == nil {
		return nil
	}
	return c.body.read(stream, int64(c.response.Header.ContentLength()), keep)
}

func isSmallBuffer(err error) bool {
	var small *fasthttp.ErrSmallBuffer
	return errors.As(err, &small)
}

// raw copies the reply.
func (c *connection) raw() target.Raw {
	raw := target.Raw{Status: c.current.Status, Proto: "HTTP/1.1", Header: copyHeaders(&c.current)}
	if !c.isWhole {
		raw.Proto = string(c.response.Header.Protocol())
	}
	raw.Body = append(raw.Body, c.current.Body...)
	return raw
}

// letGo gives back the reply's memory, and reports whether the socket had read beyond the reply.
func (c *connection) letGo() (hadMore bool) {
	c.current = target.Message{}
	c.body.release()
	c.whole.forget()
	return c.peeker != nil && c.peeker.endTurn()
}

// reusable reports whether the next request can follow, and lets go of the reply.
func (c *connection) reusable() bool {
	// Bytes beyond the reply would be taken for the answer to the next request.
	reusable := !c.letGo() && !holdsBytes(c.reader) && !slices.ContainsFunc(c.outgrown, holdsBytes)
	if c.isWhole {
		return reusable
	}
	c.response.ResetBody()
	reusable = reusable && !c.response.ConnectionClose()
	if last := len(c.outgrown) - 1; c.reader.Size() == maxHeaderBytes {
		c.reader, c.outgrown, c.response.Header = c.outgrown[last], c.outgrown[:last], fasthttp.ResponseHeader{}
	}
	return reusable
}

func holdsBytes(reader *bufio.Reader) bool { return reader.Buffered() > 0 }

func (c *connection) close() { _ = c.stream.Close() }

var errTooSlow = errors.New("the handler took longer than the timeout")

// inProcess is a connection to an origin's handler. The handler runs within Write, on the
// caller's task, so that it may wait on a virtual clock.
type inProcess struct {
	net.Conn
	origin  *origin
	ctx     fasthttp.RequestCtx
	request bytes.Reader
	reader  *bufio.Reader
	reply   bytes.Buffer
}

func (o *origin) takeInProcess(id poolID) *connection {
	o.mu.Lock()
	defer o.mu.Unlock()
	p := o.inProcess.pool(id)
	if c := p.pop(); c != nil {
		return c
	}
	stream := &inProcess{origin: o}
	stream.reader = bufio.NewReaderSize(&stream.request, initialHeaderBytes)
	return &connection{stream: stream, pool: p, serial: o.opened.Add(1), reader: bufio.NewReaderSize(stream, initialHeaderBytes)}
}

func (p *inProcess) Write(request []byte) (int, error) {
	p.request.Reset(request)
	p.reader.Reset(&p.request)
	if err := p.ctx.Request.Read(p.reader); err != nil {
		return 0, err
	}
	p.ctx.Response.Reset()
	began := p.origin.clock.Now()
	p.origin.handler(&p.ctx)
	if p.origin.clock.Now()-began > p.origin.timeout {
		return 0, errTooSlow
	}
	p.writeReply()
	return len(request), nil
}

// writeReply leaves out the Date that fasthttp would add, which means nothing in virtual time.
func (p *inProcess) writeReply() {
	response := &p.ctx.Response
	response.Header.SetContentLength(len(response.Body()))
	fmt.Fprintf(&p.reply, "HTTP/1.1 %d \r\n", response.StatusCode())
	for name, value := range response.Header.All() {
		fmt.Fprintf(&p.reply, "%s: %s\r\n", name, value)
	}
	p.reply.WriteString("\r\n")
	if !p.ctx.IsHead() {
		p.reply.Write(response.Body())
	}
}

func (p *inProcess) Read(into []byte) (int, error) { return p.reply.Read(into) }

func (*inProcess) SetDeadline(time.Time) error { return nil }

func (*inProcess) Close() error { return nil }
