package httptarget

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/base/nocopy"
)

// maxInterimReplies is how many with a status of 1xx may come before the final reply.
const maxInterimReplies = 100

var (
	errEndlessInterim = errors.New("the server sends interim replies without end")
	errBareLineFeed   = errors.New("the headers end with LF, and not with CRLF")
	errChunksInHTTP10 = errors.New("an HTTP/1.0 reply has a Transfer-Encoding, so there is no telling where its body ends")
)

// readHeaders reads them into c.response and c.encoding. It looks at them before fasthttp does, which keeps only
// the last Content-Encoding, and takes the chunks of an HTTP/1.0 reply for its text.
func (c *connection) readHeaders(headOnly bool) error {
	head, err := c.awaitFinalHead()
	if err == nil {
		err = c.inspectHead(head)
	}
	if err != nil {
		return err
	}
	c.response.SkipBody, c.response.StreamBody = headOnly, true
	c.response.Header.SetNoDefaultContentType(true)
	err = c.response.Read(c.reader)
	if err != nil && dropRepeatedLengths(head) {
		err = c.response.Read(c.reader)
	}
	if err == nil && c.reader.Size() > initialHeaderBytes && c.response.Header.Len() > maxHeaders {
		return fasthttp.ErrBodyTooLarge
	}
	return err
}

// awaitFinalHead passes over interim replies, such as 103 Early Hints.
func (c *connection) awaitFinalHead() ([]byte, error) {
	for range maxInterimReplies + 1 {
		head, err := c.awaitHead()
		if err != nil || !isInterim(head) {
			return head, err
		}
		_, _ = c.reader.Discard(len(head)) // they are in its buffer
	}
	return nil, errEndlessInterim
}

func isInterim(head []byte) bool {
	_, rest, _ := bytes.Cut(head, []byte(" "))
	rest = bytes.TrimLeft(rest, " ")
	status, ok := readLength(rest[:min(len(rest), len("100"))])
	return ok && status/100 == 1 && status != http.StatusSwitchingProtocols
}

// awaitHead returns the status line and the headers, and leaves them in the reader. It is empty if what comes is no HTTP, which fasthttp then says.
func (c *connection) awaitHead() ([]byte, error) {
	const version = "HTTP/"
	for line, searched := 0, 0; ; {
		if searched == c.reader.Size() {
			err := c.growReader()
			if err != nil {
				return nil, err
			}
		}
		_, err := c.reader.Peek(searched + 1)
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return nil, err
		}
		unread, _ := c.reader.Peek(c.reader.Buffered())
		// A server may have sent a line break too many after its last body.
		if breaks := len(unread) - len(bytes.TrimLeft(unread, "\r\n")); breaks > 0 {
			_, _ = c.reader.Discard(breaks)
			continue
		}
		if len(unread) >= len(version) && string(unread[:len(version)]) != version {
			return nil, nil
		}
		for piece := range bytes.Lines(unread[searched:]) {
			searched += len(piece)
			switch {
			case unread[searched-1] != '\n':
			case searched-line > len("\r\n"):
				line = searched
			case bytes.HasSuffix(unread[:searched], []byte("\r\n\r\n")):
				return unread[:searched], nil
			default:
				return nil, errBareLineFeed
			}
		}
	}
}

// growReader lays a larger reader on top of the one that is full, so that it sees the same reply.
func (c *connection) growReader() error {
	size := ownBytes
	switch c.reader.Size() {
	case maxHeaderBytes:
		return fasthttp.ErrBodyTooLarge
	case ownBytes:
		size = maxHeaderBytes
		if !c.body.charge(2 * size) { // as read, and as parsed
			return errNoMemory
		}
	}
	c.outgrown, c.reader = append(c.outgrown, c.reader), bufio.NewReaderSize(c.reader, size)
	return nil
}

// inspectHead gathers every Content-Encoding, and refuses chunks in HTTP/1.0 (RFC 9112, section 6.1).
func (c *connection) inspectHead(head []byte) error {
	c.encoding = c.encoding[:0]
	if cap(c.encoding) > initialHeaderBytes {
		c.encoding = nil
	}
	var field knownField
	for line := range bytes.Lines(head) {
		value := line
		// A line that begins with a blank continues the one before.
		if line[0] != ' ' && line[0] != '\t' {
			var name []byte
			name, value, _ = bytes.Cut(line, []byte(":"))
			field = knownFieldOf(nocopy.String(bytes.TrimRight(name, " \t")))
		}
		switch {
		case field == encodingField:
			c.encoding = appendEncoding(c.encoding, bytes.TrimSpace(value))
		case field == transferField && bytes.HasPrefix(head, []byte("HTTP/1.0")):
			return errChunksInHTTP10
		}
	}
	return nil
}

// dropRepeatedLengths mends, in the reader's buffer, headers that state one Content-Length several times, as
// some proxies do. Browsers accept that, and fasthttp does not. Lengths that differ stay an error.
func dropRepeatedLengths(head []byte) (mended bool) {
	var first []byte
	for line := range bytes.Lines(head) {
		name, list, isHeader := bytes.Cut(bytes.TrimRight(line, "\r\n"), []byte(":"))
		if !isHeader || !bytes.EqualFold(name, []byte("Content-Length")) {
			continue
		}
		repeated := first != nil
		for length := range bytes.SplitSeq(list, []byte(",")) {
			if first == nil {
				first = bytes.TrimSpace(length)
			} else if !bytes.Equal(first, bytes.TrimSpace(length)) {
				return false
			}
		}
		if repeated {
			copy(name, "X-Same-Length-")
			mended = true
		}
		for i := bytes.IndexByte(list, ','); i >= 0 && i < len(list); i++ {
			list[i], mended = ' ', true
		}
	}
	return mended
}
