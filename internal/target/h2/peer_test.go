package h2

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

const timeout = 10 * time.Second

// peer is the server's end of a connection, which a test scripts frame by frame in virtual time.
type peer struct {
	*http2.Framer
	t      *testing.T
	conn   *Conn
	socket net.Conn
	client *countingConn
	coder  *hpack.Encoder
	coded  bytes.Buffer
	// reading lets the peer read for as long as it is closed.
	reading atomic.Pointer[chan struct{}]

	mu sync.Mutex
	// heard describes the client's frames, and blocks has its header blocks.
	heard  []string
	blocks map[uint32][]byte
}

type countingConn struct {
	net.Conn
	writes atomic.Int64
	broken atomic.Bool
}

func (c *countingConn) Write(data []byte) (int, error) {
	if c.broken.Load() {
		return 0, io.ErrClosedPipe
	}
	c.writes.Add(1)
	return c.Conn.Write(data)
}

func script(t *testing.T, test func(p *peer), settings ...http2.Setting) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		p := &peer{Framer: http2.NewFramer(far, nil), t: t, socket: far, client: &countingConn{Conn: near}, blocks: map[uint32][]byte{}}
		p.AllowIllegalWrites, p.coder = true, hpack.NewEncoder(&p.coded)
		go p.listen()
		go func() { _ = p.WriteSettings(settings...) }()
		var err error
		p.conn, err = Open(p.client, time.Now().Add(timeout))
		if err != nil {
			t.Fatal(err)
		}
		defer far.Close()
		p.hears("SETTINGS", fmt.Sprint("WINDOW_UPDATE 0 ", receiveWindow-initialWindow), "SETTINGS ack")
		test(p)
	})
}

func (p *peer) Read(into []byte) (int, error) {
	if resumed := p.reading.Load(); resumed != nil {
		<-*resumed
	}
	return p.socket.Read(into)
}

// stopReading takes effect after the next frame has begun.
func (p *peer) stopReading() (resume func()) {
	resumed := make(chan struct{})
	p.reading.Store(&resumed)
	return func() { close(resumed) }
}

func (p *peer) listen() {
	_, _ = io.CopyN(io.Discard, p, int64(len(http2.ClientPreface)))
	frames := http2.NewFramer(nil, p)
	frames.SetMaxReadFrameSize(maxFrameBytes)
	for more := true; more; {
		frame, err := frames.ReadFrame()
		more = err == nil
		p.mu.Lock()
		p.heard = append(p.heard, p.describe(frame))
		p.mu.Unlock()
	}
}

func (p *peer) describe(frame http2.Frame) string {
	flag := func(set bool, word string) string { return map[bool]string{true: " " + word}[set] }
	switch f := frame.(type) {
	case *http2.SettingsFrame:
		return "SETTINGS" + flag(f.IsAck(), "ack")
	case *http2.PingFrame:
		return "PING" + flag(f.IsAck(), string(f.Data[:])+" ack")
	case *http2.HeadersFrame:
		p.blocks[f.StreamID] = bytes.Clone(f.HeaderBlockFragment())
		return fmt.Sprint("HEADERS ", f.StreamID, flag(f.StreamEnded(), "end"))
	case *http2.ContinuationFrame:
		p.blocks[f.StreamID] = append(p.blocks[f.StreamID], f.HeaderBlockFragment()...)
		return fmt.Sprint("CONTINUATION ", f.StreamID)
	case *http2.DataFrame:
		return fmt.Sprint("DATA ", f.StreamID, len(f.Data()), flag(f.StreamEnded(), "end"))
	case *http2.WindowUpdateFrame:
		return fmt.Sprint("WINDOW_UPDATE ", f.StreamID, f.Increment)
	case *http2.RSTStreamFrame:
		return fmt.Sprint("RST_STREAM ", f.StreamID, " ", f.ErrCode)
	case *http2.GoAwayFrame:
		return fmt.Sprint("GOAWAY ", f.ErrCode)
	}
	return "closed"
}

// news returns what the client has sent since the last call, once it has nothing left to do.
func (p *peer) news() []string {
	synctest.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	heard := p.heard
	p.heard = nil
	return heard
}

func (p *peer) hears(want ...string) {
	p.t.Helper()
	if got := p.news(); !slices.Equal(got, want) {
		p.t.Errorf("the client sent %q, want %q", got, want)
	}
}

// encode takes fields as "name=value".
func (p *peer) encode(fields ...string) []byte {
	p.coded.Reset()
	for _, text := range fields {
		name, value, _ := strings.Cut(text, "=")
		_ = p.coder.WriteField(hpack.HeaderField{Name: name, Value: value})
	}
	return bytes.Clone(p.coded.Bytes())
}

func (p *peer) headers(id uint32, last bool, fields ...string) {
	rest := p.encode(fields...)
	size := min(len(rest), maxFrameBytes)
	_ = p.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: rest[:size], EndStream: last, EndHeaders: size == len(rest)})
	for size < len(rest) {
		rest = rest[size:]
		size = min(len(rest), maxFrameBytes)
		_ = p.WriteContinuation(id, size == len(rest), rest[:size])
	}
}

func (p *peer) data(id uint32, last bool, text string) { _ = p.WriteData(id, last, []byte(text)) }

func (p *peer) answer(id uint32, text string) {
	p.headers(id, false, ":status=200")
	p.data(id, true, text)
}

// call is a request, and what has come of its reply.
type call struct {
	Stream
	t       *testing.T
	text    []byte
	refusal error
}

func (c *call) Begin(int, int, int64) error { return nil }

func (c *call) Write(data []byte) error {
	c.text = append(c.text, data...)
	return c.refusal
}

func newCall(t *testing.T, method string, bodyBytes int) *call {
	c := &call{t: t}
	c.Receiver = c
	c.SetRequest([]byte(method+" / HTTP/1.1\r\nHost: shop.test\r\n\r\n"), make([]byte, bodyBytes), false)
	return c
}

func (p *peer) start(c *call) *call {
	p.conn.enqueue(&c.Stream, time.Now().Add(timeout))
	synctest.Wait()
	return c
}

func (p *peer) get() *call { return p.start(newCall(p.t, "GET", 0)) }

func (p *peer) put(bodyBytes int) *call { return p.start(newCall(p.t, "PUT", bodyBytes)) }

func (c *call) outcome() string {
	synctest.Wait()
	switch {
	case len(c.done) == 0:
		return "waiting"
	case c.Untouched:
		return "untouched: " + c.err.Error()
	case c.err != nil:
		return "failed: " + c.err.Error()
	}
	return fmt.Sprintf("%d %s", c.Status, c.text)
}

// is checks how the outcome begins, and that it has the further parts.
func (c *call) is(start string, parts ...string) {
	c.t.Helper()
	got := c.outcome()
	if !strings.HasPrefix(got, start) || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(got, part) }) {
		c.t.Errorf("got %.200q, want %q with %q", got, start, parts)
	}
}
