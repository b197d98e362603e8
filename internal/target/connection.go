package target

import (
	"bufio"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/valyala/fasthttp"
)

// Limits on a reply, before and after decompression.
const (
	largestBody    = 64 << 20
	largestHeaders = 256 << 10
	usualHeaders   = 4 << 10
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

	rendered
	reader   *bufio.Reader
	response fasthttp.Response
	current  message
}

// exchange sends c.request and reads the reply into c.response.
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
	c.response.SkipBody = headOnly
	err := c.response.ReadLimitBody(c.reader, largestBody)
	if err != nil && c.reader.Size() < largestHeaders && isSmallBuffer(err) {
		// Nothing was consumed, so a larger reader on top of this one sees the same reply.
		c.reader = bufio.NewReaderSize(c.reader, largestHeaders)
		err = c.response.ReadLimitBody(c.reader, largestBody)
	}
	return err
}

func isSmallBuffer(err error) bool {
	var small *fasthttp.ErrSmallBuffer
	return errors.As(err, &small)
}

// message returns the reply, which is valid until the connection is given back.
func (c *connection) message(withBody bool) (_ *message, err error) {
	c.current = message{status: c.response.StatusCode(), headers: &c.response.Header, body: c.response.Body()}
	if withBody {
		c.current.body, err = uncompressed(&c.response)
	}
	return &c.current, err
}

func uncompressed(response *fasthttp.Response) ([]byte, error) {
	if len(response.Body()) == 0 || string(response.Header.ContentEncoding()) == "identity" {
		return response.Body(), nil
	}
	return response.BodyUncompressedWithLimit(largestBody)
}

// raw copies the reply.
func (c *connection) raw() Raw {
	raw := Raw{Status: c.response.StatusCode(), Proto: string(c.response.Header.Protocol()), Header: http.Header{}}
	c.response.Header.SetNoDefaultContentType(true)
	for name, value := range c.response.Header.All() {
		raw.Header.Add(string(name), string(value))
	}
	body, _ := uncompressed(&c.response) // the Reply has this error if the route needs the body
	raw.Body = append(raw.Body, body...)
	return raw
}

// reusable reports whether the next request can follow, and lets go of the reply's body.
func (c *connection) reusable() bool {
	c.current = message{}
	c.response.ResetBody()
	// Bytes beyond the reply would be taken for the answer to the next request.
	return !c.response.ConnectionClose() && c.reader.Buffered() == 0
}

func (c *connection) close() { _ = c.stream.Close() }
