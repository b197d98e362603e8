package h2

import (
	"bytes"
	"net/http"
	"strconv"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/nocopy"
)

// keptBytes is the most that a stream keeps of each of its buffers for the next request.
const keptBytes = 16 << 10

// malformed is a way in which a reply breaks the protocol (RFC 9113, section 8.1.1).
type malformed string

func (m malformed) Error() string { return string(m) }

const (
	errBadField    = malformed("a header has a name or a value that HTTP/2 forbids")
	errBadStatus   = malformed("the reply has no valid status")
	errBadLength   = malformed("the reply has no valid Content-Length")
	errWrongLength = malformed("the body does not have the length that its headers state")
	errBadOrder    = malformed("the reply's headers, body and trailers are out of order")
)

// Receiver takes a reply as it comes. Its methods hold up the whole connection, so they must
// not wait. An error from them cancels the stream, and is returned by Do.
type Receiver interface {
	// Begin is called once with the final status. length is that of the body, or -1 if it is not known.
	Begin(status, headerBytes int, length int64) error
	// Write takes the next part of the body, which is valid only during the call.
	Write(data []byte) error
}

// Stream is one request and its reply. Its memory serves one request after another.
type Stream struct {
	// Receiver must be set before the first request.
	Receiver Receiver
	// Status is 0 until the final headers have come, and Header is then theirs.
	Status int
	Header Header
	// Untouched says, after an error, that the server provably did not act on the request.
	Untouched bool

	// block has the request's encoded headers.
	block, body []byte
	isHead      bool
	done        chan struct{}
	progress
}

// progress is what starts afresh each time that a request is sent.
type progress struct {
	id       uint32
	deadline time.Time
	err      error
	// unsent is the rest of the request's body.
	unsent     []byte
	sendWindow int64
	// owed is how much the stream has received since its window was last filled up.
	owed uint32
	// interimBytes is the size of all 1xx replies.
	interimBytes int
	// awaited is how much of the reply's body is still to come, or -1 if that is not known.
	awaited int64
}

func (s *Stream) begin(deadline time.Time) {
	if s.done == nil {
		s.done = make(chan struct{}, 1)
	}
	s.Status, s.Untouched = 0, false
	s.progress = progress{deadline: deadline, unsent: s.body}
}

// finish does not believe that a request is untouched if the server has begun to answer it.
func (s *Stream) finish(err error, untouched bool) {
	s.err, s.Untouched = err, untouched && s.Status == 0 && s.interimBytes == 0
	s.done <- struct{}{}
}

// Release lets go of the request, and of unusually large headers.
func (s *Stream) Release() {
	s.body, s.unsent = nil, nil
	if cap(s.block) > keptBytes {
		s.block = nil
	}
	s.Header.shrink()
}

// takeHeaders takes an interim reply, the final headers or the trailers. It may swap the block's memory for its own.
func (s *Stream) takeHeaders(b *block, last bool) error {
	switch {
	case b.err != nil:
		return b.err
	case s.Status != 0 && (b.status != 0 || !last):
		return errBadOrder
	case s.Status != 0:
		return nil // nothing is read from trailers
	case b.status == 0, b.status == http.StatusSwitchingProtocols:
		return errBadStatus
	case b.status < http.StatusOK:
		s.interimBytes += b.size
		if last {
			return errBadOrder
		}
		if s.interimBytes > MaxHeaderBytes {
			return ErrHeadersTooLarge
		}
		return nil
	}
	s.Status, s.Header, b.header = b.status, b.header, s.Header
	var err error
	switch {
	case s.isHead:
		s.awaited = 0
	case s.Status == http.StatusNoContent, s.Status == http.StatusNotModified:
		s.awaited = -1 // any length is that of a body which is not sent
	default:
		s.awaited, err = contentLength(&s.Header)
	}
	if err != nil {
		return err
	}
	return s.Receiver.Begin(s.Status, s.Header.Size(), s.awaited)
}

// contentLength accepts one length that is stated several times, as some proxies do.
func contentLength(h *Header) (int64, error) {
	length := int64(-1)
	for _, list := range h.PeekAll("content-length") {
		for digits := range bytes.SplitSeq(list, []byte(",")) {
			stated, err := strconv.ParseUint(nocopy.String(trimBlanks(digits)), 10, 63)
			if err != nil || length >= 0 && int64(stated) != length {
				return 0, errBadLength
			}
			length = int64(stated)
		}
	}
	return length, nil
}

func (s *Stream) takeData(data []byte) error {
	switch {
	case s.Status == 0:
		return errBadOrder
	case s.Status == http.StatusNoContent, s.Status == http.StatusNotModified:
		return nil // these have no content, so no value may be read from what a server sends all the same
	case s.awaited >= int64(len(data)):
		s.awaited -= int64(len(data))
	case s.awaited >= 0:
		return errWrongLength
	}
	return s.Receiver.Write(data)
}

func trimBlanks(text []byte) []byte {
	for len(text) > 0 && (text[0] == ' ' || text[0] == '\t') {
		text = text[1:]
	}
	for len(text) > 0 && (text[len(text)-1] == ' ' || text[len(text)-1] == '\t') {
		text = text[:len(text)-1]
	}
	return text
}
