package h2

import (
	"bytes"
	"runtime"
	"slices"

	"golang.org/x/net/http2"
)

const (
	// batchBytes is about the most that is framed for one write. The rest stays with
	// its streams, so a server that stops reading costs no more memory than this.
	batchBytes = 64 << 10
	// maxBacklog bounds the answers to a server that goes on sending, but does not read.
	maxBacklog = 1 << 20
)

// writeAll is the only writer of the socket, and closes it in the end.
func (c *Conn) writeAll() {
	defer c.socket.Close()
	var batch bytes.Buffer
	for ended, broken := false, false; !ended; {
		<-c.work
		// The replies of one read wake many callers. Letting them run first puts their next requests into one write.
		runtime.Gosched()
		c.mu.Lock()
		c.frameRequests()
		batch, *c.out, ended = *c.out, batch, c.ended
		c.mu.Unlock()
		if batch.Len() > 0 && !broken {
			_, err := c.socket.Write(batch.Bytes())
			broken = err != nil
		}
		batch.Reset()
		if broken {
			// The open streams are left to the reader: their replies, or a GOAWAY that frees them, may have come before the error.
			c.mu.Lock()
			c.drain()
			c.mu.Unlock()
		}
	}
}

// frameRequests moves into out what the streams have to send, as far as the windows allow.
func (c *Conn) frameRequests() {
	taken := 0
	for ; taken < len(c.queued) && c.out.Len() < batchBytes && c.nextID <= maxStreamID; taken++ {
		if len(c.open) < c.Limit() {
			c.frameHeaders(c.queued[taken])
		} else {
			c.queued[taken].finish(ErrNoFreeStream, true)
		}
	}
	c.queued = slices.Delete(c.queued, 0, taken)
	if c.nextID > maxStreamID {
		c.drain()
	}
	c.uploading = slices.DeleteFunc(c.uploading, c.frameBody)
	if c.out.Len() >= batchBytes {
		c.wakeWriter()
	}
}

func (c *Conn) frameHeaders(s *Stream) {
	s.id, s.sendWindow = c.nextID, c.streamWindow
	c.open[s.id] = s
	c.nextID += 2
	if len(s.unsent) > 0 {
		c.uploading = append(c.uploading, s)
	}
	rest := s.block
	if c.emptiesTable {
		rest, c.emptiesTable = append([]byte{emptyTable}, rest...), false
	}
	size := min(len(rest), maxFrameBytes)
	_ = c.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: s.id, BlockFragment: rest[:size], EndStream: len(s.unsent) == 0, EndHeaders: size == len(rest)})
	for size < len(rest) {
		rest = rest[size:]
		size = min(len(rest), maxFrameBytes)
		_ = c.framer.WriteContinuation(s.id, size == len(rest), rest[:size])
	}
}

// frameBody reports whether the whole body has been framed.
func (c *Conn) frameBody(s *Stream) bool {
	for c.out.Len() < batchBytes {
		size := min(int64(len(s.unsent)), maxFrameBytes, s.sendWindow, c.sendWindow)
		if size <= 0 {
			break
		}
		_ = c.framer.WriteData(s.id, size == int64(len(s.unsent)), s.unsent[:size])
		s.unsent, s.sendWindow, c.sendWindow = s.unsent[size:], s.sendWindow-size, c.sendWindow-size
	}
	return len(s.unsent) == 0
}
