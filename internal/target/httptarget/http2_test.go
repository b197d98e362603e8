package httptarget

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/target"

	"golang.org/x/net/http2"

	"github.com/cachedrill/cachedrill/results"
)

func inBothProtocols(t *testing.T, test func(t *testing.T, http2 bool)) {
	t.Run("http1", func(t *testing.T) { test(t, false) })
	t.Run("http2", func(t *testing.T) { test(t, true) })
}

func listen(t *testing.T, address string) net.Listener {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener
}

// serveBoth speaks HTTP/1.1 and HTTP/2 without TLS.
func serveBoth(t *testing.T, address string, server *http.Server) string {
	listener := listen(t, address)
	server.Protocols = new(http.Protocols)
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return "http://" + listener.Addr().String()
}

// serveFrames calls answer for each request, and closes the connection when it returns false.
func serveFrames(t *testing.T, answer func(framer *http2.Framer, stream uint32) bool) string {
	listener := listen(t, "127.0.0.1:0")
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
				framer := http2.NewFramer(conn, conn)
				_ = framer.WriteSettings()
				for frame, err := framer.ReadFrame(); err == nil; frame, err = framer.ReadFrame() {
					if frame.Header().Type == http2.FrameHeaders && !answer(framer, frame.Header().StreamID) {
						return
					}
				}
			}()
		}
	}()
	return "http://" + listener.Addr().String()
}

func openHTTP2(t *testing.T, url string) *Client {
	config := productConfig(url)
	config.HTTP2, config.Timeout = true, 20*time.Second
	return open(t, config)
}

func allAnswered(t *testing.T, client target.Target, tasks, each int) {
	var group sync.WaitGroup
	for range tasks {
		group.Go(func() {
			for range each {
				if reply := get(client, "k1"); reply.Fate != results.Answered {
					t.Errorf("got %s", reply.Problem())
					return
				}
			}
		})
	}
	group.Wait()
}

func TestBothProtocolsSendAndReadTheSame(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, http2 bool) {
		config := productConfig(serveBoth(t, "127.0.0.1:0", &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			w.Header().Set("Asked", fmt.Sprintf("%s %s %s %q%s", r.Method, r.Host, r.RequestURI, r.Header["User-Agent"], body))
			w.Header()["X-Cache"] = []string{"MISS", "HIT"}
			w.Header().Set("Content-Encoding", "gzip")
			if r.Method == http.MethodPut {
				w.WriteHeader(http.StatusConflict)
			}
			packed := gzip.NewWriter(w)
			fmt.Fprint(packed, productJSON)
			packed.Close()
		})}))
		config.HTTP2, config.Headers = http2, map[string]string{"Host": "shop.example", "User-Agent": ""}
		config.Writes = map[string]target.Write{"price": {Call: target.Call{Path: "//p/${id}?r=${region}", Body: `{"r": "${region}", "p": ${value}}`}}}
		client := open(t, config)

		var reply target.Reply
		raw := client.Inspect(&target.Request{ID: []byte("a/b c")}, &reply)
		if !reply.Hit || string(reply.Value) != "39.50" || raw.Proto != map[bool]string{false: "HTTP/1.1", true: "HTTP/2.0"}[http2] ||
			raw.Header.Get("Asked") != "GET shop.example /products/a%2Fb%20c []" || len(raw.Header["X-Cache"]) != 2 {
			t.Errorf("the read gave %+v and %+v", reply, raw)
		}
		raw = client.Inspect(&target.Request{Write: true, ID: []byte("k7"), Rank: 7, Value: []byte("12")}, &reply)
		if reply.Cause != "status 409" || raw.Status != 409 || string(raw.Body) != productJSON ||
			raw.Header.Get("Asked") != `PUT shop.example //p/k7?r=r%2F7 ["cachedrill-writer"]{"r": "r/7", "p": 12}` {
			t.Errorf("the write gave %+v and %+v", reply, raw)
		}
	})
}

func TestGoAwayEveryHundredRequestsIsNoError(t *testing.T) {
	var processed atomic.Int64
	url := serveFrames(t, func(framer *http2.Framer, stream uint32) bool {
		const last, status200 = 199, 0x88
		if stream == last+2 {
			_ = framer.WriteGoAway(last, http2.ErrCodeNo, nil)
		} else if stream <= last {
			processed.Add(1)
			_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: []byte{status200}, EndStream: true, EndHeaders: true})
		}
		return true
	})
	allAnswered(t, openHTTP2(t, url), 20, 100)
	if processed.Load() != 2000 {
		t.Errorf("the server processed %d of 2000", processed.Load())
	}
}

// writeMany sends writes of the given size at once, each to a key of its own, and returns how many were answered.
func writeMany(t *testing.T, url string, tasks, each, bodyBytes int) (answered int64) {
	config := writableConfig(url)
	config.HTTP2, config.Timeout = true, 20*time.Second
	client, body := open(t, config), bytes.Repeat([]byte("x"), bodyBytes)
	var group sync.WaitGroup
	var count atomic.Int64
	for task := range tasks {
		group.Go(func() {
			for i := range each {
				var reply target.Reply
				client.Do(&target.Request{Write: true, ID: fmt.Appendf(nil, "k%d-%d", task, i), Value: []byte("1"), Body: body}, &reply)
				if reply.Fate == results.Answered {
					count.Add(1)
				}
			}
		})
	}
	group.Wait()
	return count.Load()
}

// tally is an application that counts how often each path reaches it with a whole body.
type tally struct {
	mu   sync.Mutex
	seen map[string]int
}

func (c *tally) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	if size, _ := io.Copy(io.Discard, r.Body); size == r.ContentLength {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.seen[r.URL.Path]++
	}
}

func (c *tally) checkEachOnce(t *testing.T, answered, want int64) {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if answered != want || int64(len(c.seen)) != want || slices.Max(slices.Collect(maps.Values(c.seen))) > 1 {
		t.Errorf("%d of %d writes were answered, and the application saw %v", answered, want, c.seen)
	}
	clear(c.seen)
}

func TestNginxEndingItsHTTP2ConnectionsIsNoErrorAndRepeatsNoWrite(t *testing.T) {
	application := &tally{seen: map[string]int{}}
	origin, _ := serve(t, application.ServeHTTP)
	url := startNginx(t, `server { listen 127.0.0.1:%d http2; keepalive_requests 100; http2_max_concurrent_streams 16;
		proxy_request_buffering off; location / { if ($request_method = GET) { return 200 ok; } proxy_pass `+origin+`; } }`)
	allAnswered(t, openHTTP2(t, url), 50, 60)
	application.checkEachOnce(t, writeMany(t, url, 20, 15, 10), 300)
	application.checkEachOnce(t, writeMany(t, url, 4, 1, 500_000), 4)
}

func TestGosServerEndingItsConnectionsRepeatsNoWrite(t *testing.T) {
	application := &tally{seen: map[string]int{}}
	var requests atomic.Int64
	url := serveBoth(t, "127.0.0.1:0", &http.Server{
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 8, MaxReceiveBufferPerStream: 20_000, MaxDecoderHeaderTableSize: 1},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if requests.Add(1)%40 == 0 {
				w.Header().Set("Connection", "close") // which sends a GOAWAY
			}
			application.ServeHTTP(w, r)
		}),
	})
	application.checkEachOnce(t, writeMany(t, url, 20, 15, 10), 300)
	application.checkEachOnce(t, writeMany(t, url, 4, 1, 500_000), 4)
}

func TestAWriteIsNotSentAgainAfterItsConnectionEnds(t *testing.T) {
	var offers atomic.Int64
	url := serveFrames(t, func(framer *http2.Framer, stream uint32) bool {
		offers.Add(1)
		return stream == 1 && framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: []byte{0x88}, EndStream: true, EndHeaders: true}) == nil
	})
	if answered := writeMany(t, url, 1, 2, 10); answered != 1 || offers.Load() != 2 {
		t.Errorf("%d of 2 writes were answered, after %d offers", answered, offers.Load())
	}
}

func TestHTTP2RepliesKeepToTheLimits(t *testing.T) {
	client := openHTTP2(t, serveBoth(t, "127.0.0.1:0", &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path.Base(r.URL.Path) {
		case "beyond-the-window":
			_, _ = w.Write(paddedProduct(5 << 20))
		case "large-body":
			w.Header().Set("Content-Length", strconv.Itoa(maxBody+1))
		case "large-headers":
			w.Header().Set("Padding", strings.Repeat("x", maxHeaderBytes))
		case "short":
			w.Header().Set("Content-Length", "100")
			_, _ = io.WriteString(w, productJSON)
		}
	})}))
	for id, want := range map[string]string{"beyond-the-window": "", "large-body": tooLarge, "large-headers": tooLarge, "short": "malformed reply"} {
		if reply := get(client, id); reply.Cause != want || reply.HasValue != (want == "") || client.memory.free.Load() != sharedBytes {
			t.Errorf("%s: %+v, and %d bytes free", id, reply, client.memory.free.Load())
		}
	}
}

func TestOnlyStreamsThatWereNeverProcessedAreOfferedAgain(t *testing.T) {
	reset := func(code http2.ErrCode) func(*http2.Framer, uint32) bool {
		return func(framer *http2.Framer, stream uint32) bool { return framer.WriteRSTStream(stream, code) == nil }
	}
	for _, c := range []struct {
		cause  string
		offers int64
		answer func(*http2.Framer, uint32) bool
	}{
		{"stream refused", 1 + maxRefusals, reset(http2.ErrCodeRefusedStream)},
		{"stream refused", 1 + maxSessions, func(f *http2.Framer, _ uint32) bool { return f.WriteGoAway(0, http2.ErrCodeNo, nil) == nil }},
		{"stream reset", 1, reset(http2.ErrCodeInternal)},
		{"stream reset", 1, reset(http2.ErrCodeProtocol)},
		{"connection closed", 1, func(*http2.Framer, uint32) bool { return false }},
		{"connection closed", 1, func(f *http2.Framer, stream uint32) bool { return f.WriteGoAway(stream, http2.ErrCodeNo, nil) != nil }},
	} {
		var offers atomic.Int64
		url := serveFrames(t, func(f *http2.Framer, stream uint32) bool { offers.Add(1); return c.answer(f, stream) })
		if reply := get(openHTTP2(t, url), "k1"); reply.Cause != c.cause || offers.Load() != c.offers || reply.Unsent != (c.offers > 1) {
			t.Errorf("want %s after %d offers, got %d and %+v", c.cause, c.offers, offers.Load(), reply)
		}
	}
}

func TestARefusedStreamIsNoError(t *testing.T) {
	url := serveFrames(t, func(framer *http2.Framer, stream uint32) bool {
		if stream%4 == 1 {
			return framer.WriteRSTStream(stream, http2.ErrCodeRefusedStream) == nil
		}
		return framer.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: []byte{0x88}, EndStream: true, EndHeaders: true}) == nil
	})
	allAnswered(t, openHTTP2(t, url), 1, 20)
}

func TestTheStreamLimitOpensConnectionsInsteadOfQueueing(t *testing.T) {
	const requests, limit = 60, 4
	var arrived, connections atomic.Int64
	everyone := make(chan struct{})
	url := serveBoth(t, "127.0.0.1:0", &http.Server{
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: limit},
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateNew {
				connections.Add(1)
			}
		},
		Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			if arrived.Add(1) == requests {
				close(everyone)
			}
			select {
			case <-everyone:
			case <-r.Context().Done():
			}
		}),
	})
	allAnswered(t, openHTTP2(t, url), requests, 1)
	if connections.Load() > 2*requests/limit {
		t.Errorf("%d connections for %d streams each", connections.Load(), limit)
	}
}

func TestHTTP2FailuresAreNamed(t *testing.T) {
	plain, _ := serve(t, func(http.ResponseWriter, *http.Request) {})
	if reply := get(openHTTP2(t, plain), "k1"); !strings.HasPrefix(reply.Problem(), "server does not speak HTTP/2") || !reply.Unsent {
		t.Errorf("got %+v", reply)
	}
	mute := "http://" + listen(t, "127.0.0.1:0").Addr().String()
	for _, url := range []string{mute, serveFrames(t, func(*http2.Framer, uint32) bool { return true })} {
		config := productConfig(url)
		config.HTTP2, config.Timeout = true, 200*time.Millisecond
		if reply := get(open(t, config), "k1"); reply.Fate != results.TimedOut {
			t.Errorf("got %+v", reply)
		}
	}
}
