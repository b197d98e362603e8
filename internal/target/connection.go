package target

import (
	"bufio"
	"errors"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/valyala/fasthttp"
)

// Limits on a reply, before and after decompression.
const (
	largestBody    = 64 << 20
	largestHeaders = 256 << 10
	usualHeaders   = 4 << 10
	// mostHeaders bounds what parsing makes of them: a line of four bytes takes a hundred.
	mostHeaders = 1000
)

// connection is one keep-alive connection with the buffers of its current request.
type connection struct {
	stream net.Conn
	// probe looks at the socket under stream, which may be TLS.
	probe  *closeProbe
	server *server
	// lastUsed is when the latest request began.
	lastUsed time.Time
	// unconfirmed is set until a TLS server has said anything after the handshake.
	unconfirmed bool

	// outgrown are the readers that reader lies on top of, smallest first. One of largestHeaders is borrowed for one reply.
	outgrown []*bufio.Reader

	rendered
	reader   *bufio.Reader
	response fasthttp.Response
	body     body
	current  message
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
	for err != nil && c.reader.Size() < largestHeaders && isSmallBuffer(err) {
		size := ownBytes
		if c.reader.Size() == ownBytes {
			size = largestHeaders
			if !c.body.charge(2 * size) { // as read, and as parsed
				return errNoMemory
			}
		}
		// Nothing was consumed, so a larger reader on top of this one sees the same reply.
		c.outgrown, c.reader = append(c.outgrown, c.reader), bufio.NewReaderSize(c.reader, size)
		err = c.response.Read(c.reader)
	}
	if err == nil && c.reader.Size() > usualHeaders && c.response.Header.Len() > mostHeaders {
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

// message returns the reply, which is valid until the connection is given back.
func (c *connection) message(deadline time.Time) (_ *message, err error) {
	c.current = message{status: c.response.StatusCode(), headers: &c.response.Header}
	c.current.body, err = c.body.uncompressed(c.response.Header.ContentEncoding(), deadline)
	return &c.current, err
}

// raw copies the reply.
func (c *connection) raw() Raw {
	raw := Raw{Status: c.response.StatusCode(), Proto: string(c.response.Header.Protocol()), Header: http.Header{}}
	c.response.Header.SetNoDefaultContentType(true)
	for name, value := range c.response.Header.All() {
		raw.Header.Add(string(name), string(value))
	}
	raw.Body = append(raw.Body, c.current.body...)
	return raw
}

// reusable reports whether the next request can follow, and lets go of the reply's body.
func (c *connection) reusable() bool {
	c.current = message{}
	c.response.ResetBody()
	c.body.release()
	// Bytes beyond the reply would be taken for the answer to the next request.
	reusable := !c.response.ConnectionClose() && !holdsBytes(c.reader) && !slices.ContainsFunc(c.outgrown, holdsBytes)
	if last := len(c.outgrown) - 1; c.reader.Size() == largestHeaders {
		c.reader, c.outgrown, c.response.Header = c.outgrown[last], c.outgrown[:last], fasthttp.ResponseHeader{}
	}
	return reusable
}

func holdsBytes(reader *bufio.Reader) bool { return reader.Buffered() > 0 }

func (c *connection) close() { _ = c.stream.Close() }
