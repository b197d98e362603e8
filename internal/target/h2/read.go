package h2

import (
	"bufio"
	"errors"
	"fmt"

	"golang.org/x/net/http2"
)

const (
	errProtocol    = http2.ConnectionError(http2.ErrCodeProtocol)
	errFrameSize   = http2.ConnectionError(http2.ErrCodeFrameSize)
	errFlowControl = http2.ConnectionError(http2.ErrCodeFlowControl)
	errCompression = http2.ConnectionError(http2.ErrCodeCompression)
	errFlooded     = http2.ConnectionError(http2.ErrCodeEnhanceYourCalm)
)

// reader is the state that only the reading goroutine has.
type reader struct {
	*Conn
	in *bufio.Reader
	// frames checks the size and order of all frames, and parses all but those of replies, which it would copy and allocate for.
	frames  *http2.Framer
	decoder decoder
	// first is the HEADERS frame of the latest header block. If CONTINUATION frames follow, fragments gathers them.
	first         http2.FrameHeader
	fragments     []byte
	fragmentBytes int
	// owed is how much the connection has received since its window was last filled up.
	owed uint32
	// goodbye is the error that the server's GOAWAY named, if any.
	goodbye error
}

func newReader(c *Conn, in *bufio.Reader) *reader {
	r := &reader{Conn: c, in: in, frames: http2.NewFramer(nil, in), decoder: decoder{room: tableBytes}}
	r.frames.SetMaxReadFrameSize(maxFrameBytes)
	return r
}

func (r *reader) readGreeting() error {
	head, err := r.in.Peek(frameHeaderBytes)
	switch {
	case err != nil:
		return fmt.Errorf("%w instead of an HTTP/2 greeting", err)
	case http2.FrameType(head[3]) != http2.FrameSettings:
		return ErrNotHTTP2
	}
	return r.readFrame()
}

func (r *reader) readAll() {
	var err error
	for err == nil {
		err = r.readFrame()
	}
	if r.goodbye != nil {
		err = r.goodbye
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.end(err)
}

// readFrame returns only errors that end the connection.
func (r *reader) readFrame() error {
	head, err := r.frames.ReadFrameHeader()
	if errors.Is(err, http2.ErrFrameTooLarge) {
		return errFrameSize
	}
	if err != nil {
		return err
	}
	if head.Type != http2.FrameData && head.Type != http2.FrameHeaders && head.Type != http2.FrameContinuation {
		return r.readControl(head)
	}
	payload, err := r.in.Peek(int(head.Length))
	if err != nil {
		return err
	}
	_, _ = r.in.Discard(len(payload)) // they are there, and stay until the next read
	payload, err = contentOf(head, payload)
	switch {
	case err != nil:
		return err
	case head.Type == http2.FrameData:
		return r.onData(head, payload)
	}
	return r.onFragment(head, payload)
}

// contentOf takes the padding and the priority off a payload.
func contentOf(head http2.FrameHeader, payload []byte) ([]byte, error) {
	const priorityBytes = 5
	before, after := 0, 0
	if head.Type != http2.FrameContinuation && head.Flags.Has(http2.FlagDataPadded) {
		before++
		if len(payload) > 0 {
			after = int(payload[0])
		}
	}
	if head.Type == http2.FrameHeaders && head.Flags.Has(http2.FlagHeadersPriority) {
		before += priorityBytes
	}
	switch {
	case before > len(payload):
		return nil, errFrameSize
	case before+after > len(payload):
		return nil, errProtocol
	}
	return payload[before : len(payload)-after], nil
}

// stream returns nil for one that has finished, since its frames may still be on their way, and an error for one that never began.
func (r *reader) stream(id uint32) (*Stream, error) {
	if id%2 == 0 || id >= r.nextID {
		return nil, errProtocol
	}
	return r.open[id], nil
}

func (r *reader) onFragment(head http2.FrameHeader, fragment []byte) error {
	complete := head.Flags.Has(http2.FlagHeadersEndHeaders)
	if head.Type == http2.FrameHeaders {
		r.first, r.fragmentBytes = head, 0
	}
	if head.Type == http2.FrameContinuation || !complete {
		// The frames' own bytes count, so that empty ones come to an end too.
		r.fragmentBytes += frameHeaderBytes + len(fragment)
		if r.fragmentBytes > 2*MaxHeaderBytes {
			return r.giveUpOnBlock(ErrHeadersTooLarge, errFlooded)
		}
		r.fragments = append(r.fragments, fragment...)
		if !complete {
			return nil
		}
		fragment, r.fragments = r.fragments, nil
	}
	// Even a block that nobody waits for changes the table.
	decoded, err := r.decoder.decode(fragment)
	if err != nil {
		return r.giveUpOnBlock(err, errCompression)
	}
	defer decoded.header.shrink()
	r.mu.Lock()
	defer r.mu.Unlock()
	s, err := r.stream(r.first.StreamID)
	if s == nil {
		return err
	}
	if !r.answered.Load() {
		r.answered.Store(true)
	}
	last := r.first.Flags.Has(http2.FlagHeadersEndStream)
	r.advance(s, s.takeHeaders(decoded, last), last)
	return nil
}

// giveUpOnBlock ends the connection, as its table is lost. Only the block's own stream is told the reason.
func (r *reader) giveUpOnBlock(reason error, code http2.ConnectionError) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.open[r.first.StreamID]
	delete(r.open, r.first.StreamID)
	r.end(code)
	if s != nil {
		r.finish(s, reason, false)
	}
	return code
}

func (r *reader) onData(head http2.FrameHeader, data []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	s, err := r.stream(head.StreamID)
	r.refill(0, &r.owed, head.Length)
	if s == nil {
		return err
	}
	last := head.Flags.Has(http2.FlagDataEndStream)
	if !last {
		r.refill(s.id, &s.owed, head.Length)
	}
	r.advance(s, s.takeData(data), last)
	return nil
}

// refill gives a window back once half of it is used. Nothing is left unread, so it is the Receiver that bounds memory.
func (r *reader) refill(id uint32, owed *uint32, received uint32) {
	*owed += received
	if *owed >= receiveWindow/2 {
		_ = r.framer.WriteWindowUpdate(id, *owed)
		*owed = 0
		r.wakeWriter()
	}
}

// advance finishes a stream that could not take a frame, or that has taken its last.
func (r *reader) advance(s *Stream, err error, last bool) {
	if err == nil && last && s.awaited > 0 {
		err = errWrongLength
	}
	_, isMalformed := errors.AsType[malformed](err)
	switch {
	case last && len(s.unsent) == 0:
		r.finish(s, err, false)
	case isMalformed:
		r.cancel(s, http2.ErrCodeProtocol, err)
	case err != nil || last:
		r.cancel(s, http2.ErrCodeCancel, err)
	}
}

func (r *reader) readControl(head http2.FrameHeader) error {
	frame, err := r.frames.ReadFrameForHeader(head)
	r.mu.Lock()
	defer r.mu.Unlock()
	invalid, ofStream := errors.AsType[http2.StreamError](err)
	if ofStream {
		return r.onStreamError(invalid)
	}
	if err != nil {
		return err
	}
	switch frame := frame.(type) {
	case *http2.SettingsFrame:
		if !frame.IsAck() {
			err = frame.ForeachSetting(r.onSetting)
			_ = r.framer.WriteSettingsAck()
			r.wakeWriter()
		}
	case *http2.PingFrame:
		if frame.IsAck() {
			r.awaitsPing = false
		} else {
			_ = r.framer.WritePing(true, frame.Data)
			r.wakeWriter()
		}
	case *http2.WindowUpdateFrame:
		err = r.onWindowUpdate(frame)
	case *http2.RSTStreamFrame:
		err = r.onReset(frame)
	case *http2.GoAwayFrame:
		r.onGoAway(frame)
	case *http2.PushPromiseFrame:
		err = errProtocol // our settings forbid it
	}
	if r.out.Len() > maxBacklog {
		return errFlooded
	}
	return err
}

func (r *reader) onStreamError(invalid http2.StreamError) error {
	s, err := r.stream(invalid.StreamID)
	if s != nil {
		r.cancel(s, invalid.Code, invalid)
	}
	return err
}

// onSetting ignores the largest frame, since no frame of ours exceeds the size that every server must take.
func (r *reader) onSetting(setting http2.Setting) error {
	err := setting.Valid()
	if err != nil {
		return err
	}
	switch setting.ID {
	case http2.SettingMaxConcurrentStreams:
		if !r.draining {
			r.limit.Store(int32(min(setting.Val, maxStreams)))
		}
	case http2.SettingHeaderTableSize:
		r.emptiesTable = true
	case http2.SettingInitialWindowSize:
		// This may leave a stream's window below zero (RFC 9113, section 6.9.2).
		for _, s := range r.uploading {
			s.sendWindow += int64(setting.Val) - r.streamWindow
			if s.sendWindow > maxWindow {
				return errFlowControl
			}
		}
		r.streamWindow = int64(setting.Val)
	}
	return nil
}

func (r *reader) onWindowUpdate(frame *http2.WindowUpdateFrame) error {
	if len(r.uploading) > 0 {
		r.wakeWriter()
	}
	if frame.StreamID == 0 {
		r.sendWindow += int64(frame.Increment)
		if r.sendWindow > maxWindow {
			return errFlowControl
		}
		return nil
	}
	s, err := r.stream(frame.StreamID)
	if s == nil || len(s.unsent) == 0 {
		return err
	}
	s.sendWindow += int64(frame.Increment)
	if s.sendWindow > maxWindow {
		return r.onStreamError(http2.StreamError{StreamID: s.id, Code: http2.ErrCodeFlowControl})
	}
	return nil
}

func (r *reader) onReset(frame *http2.RSTStreamFrame) error {
	s, err := r.stream(frame.StreamID)
	if s != nil {
		r.finish(s, http2.StreamError{StreamID: s.id, Code: frame.ErrCode}, frame.ErrCode == http2.ErrCodeRefusedStream)
	}
	return err
}

// onGoAway frees the streams that the server will not process (RFC 9113, section 8.7).
// The frame's debug text is left out of errors, as it may hold secrets.
func (r *reader) onGoAway(frame *http2.GoAwayFrame) {
	reason := errGoAway
	if frame.ErrCode != http2.ErrCodeNo {
		reason = fmt.Errorf("%w with %v", errGoAway, frame.ErrCode)
		r.goodbye = reason
	}
	r.drain()
	for id, s := range r.open {
		if id > frame.LastStreamID {
			// A server that finds fault with a connection's first request would do so on the next connection too.
			r.finish(s, fmt.Errorf("%w: %w", ErrEnded, reason), id > 1 || frame.ErrCode == http2.ErrCodeNo)
		}
	}
}
