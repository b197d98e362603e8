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
	server   *server
	// lastUsed is when the latest request began.
	lastUsed time.Time
	// unconfirmed is set until a TLS server has said anything after the handshake.
	unconfirmed bool

	// outgrown are the readers that reader lies on top of, smallest first. One of maxHeaderBytes is borrowed for one reply.
	outgrown []*bufio.Reader

	rendered
	reader   *bufio.Reader
	response fasthttp.Response
	body     body
	current  target.Message
}

func (r *route) overHTTP1(a *attempt, reply *target.Reply, raw *capture) {
	c, err := r.origin.take(a.began, a.deadline)
	if err != nil {
		reply.Unsent = true
		fail(reply, err, a.deadline)
		return
	}
	r.render(&c.rendered, a.request, a.token)
	c.body.budget = a.memory
	err = c.exchange(r.methodOf(a.request) == http.MethodHead, a.deadline)
	if err == nil {
		err = c.readBody(r.wantsBody(c.response.StatusCode(), a.request, raw))
	}
	if err != nil {
		c.body.release()
		c.close()
		reply.Unsent = errors.Is(err, target.ErrHandshake)
		fail(reply, err, a.deadline)
		return
	}
	m, err := c.message(a.deadline)
	r.judge(m, err, &c.rendered, a.request, reply)
	if raw != nil {
		raw.Raw = c.raw()
	}
	r.origin.release(c, a.began)
}

// exchange sends c.request and reads the reply's headers into c.response.
func (c *connection) exchange(headOnly bool, deadline time.Time) error {
	if err := c.stream.SetDeadline(deadline); err != nil {
		return err
	}
	if _, err := c.stream.Write(c.request); err != nil {
		return err
	}
	if c.unconfirmed {
		// fasthttp reports every error before a reply's first byte as the end of the stream.
		if _, err := c.reader.Peek(1); err != nil {
			return lateHandshakeError(err)
		}
		c.unconfirmed = false
	}
	c.response.SkipBody, c.response.StreamBody = headOnly, true
	err := c.response.Read(c.reader)
	for err != nil && c.reader.Size() < maxHeaderBytes && isSmallBuffer(err) {
		size := ownBytes
		if c.reader.Size() == ownBytes {
			size = maxHeaderBytes
			if !c.body.charge(2 * size) { // as read, and as parsed
				return errNoMemory
			}
		}
		// Nothing was consumed, so a larger reader on top of this one sees the same reply.
		c.outgrown, c.reader = append(c.outgrown, c.reader), bufio.NewReaderSize(c.reader, size)
		err = c.response.Read(c.reader)
	}
	if err == nil && c.reader.Size() > initialHeaderBytes && c.response.Header.Len() > maxHeaders {
		return fasthttp.ErrBodyTooLarge
	}
	return err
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

// message returns the reply, which is valid until the connection is released.
func (c *connection) message(deadline time.Time) (_ *target.Message, err error) {
	c.current = target.Message{Status: c.response.StatusCode(), Headers: &c.response.Header}
	c.current.Body, err = c.body.uncompressed(c.response.Header.ContentEncoding(), deadline)
	return &c.current, err
}

// raw copies the reply.
func (c *connection) raw() target.Raw {
	raw := target.Raw{Status: c.response.StatusCode(), Proto: string(c.response.Header.Protocol()), Header: http.Header{}}
	c.response.Header.SetNoDefaultContentType(true)
	for name, value := range c.response.Header.All() {
		raw.Header.Add(string(name), string(value))
	}
	raw.Body = append(raw.Body, c.current.Body...)
	return raw
}

// reusable reports whether the next request can follow, and lets go of the reply's body.
func (c *connection) reusable() bool {
	c.current = target.Message{}
	c.response.ResetBody()
	c.body.release()
	// Bytes beyond the reply would be taken for the answer to the next request.
	reusable := !c.response.ConnectionClose() && !holdsBytes(c.reader) && !slices.ContainsFunc(c.outgrown, holdsBytes)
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

func (o *origin) takeInProcess() *connection {
	o.mu.Lock()
	defer o.mu.Unlock()
	if last := len(o.idleInProcess) - 1; last >= 0 {
		c := o.idleInProcess[last]
		o.idleInProcess = o.idleInProcess[:last]
		return c
	}
	stream := &inProcess{origin: o}
	stream.reader = bufio.NewReaderSize(&stream.request, initialHeaderBytes)
	return &connection{stream: stream, reader: bufio.NewReaderSize(stream, initialHeaderBytes)}
}

func (o *origin) releaseInProcess(c *connection) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if c.reusable() {
		o.idleInProcess = append(o.idleInProcess, c)
	}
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
