package httptarget

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/target"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/results"
)

func paddedProduct(size int) []byte { return append(bytes.Repeat([]byte(" "), size), productJSON...) }

func TestRepliesShareTheirMemory(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, http2 bool) {
		config := productConfig(serveBoth(t, "127.0.0.1:0", &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			how, digits, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/products/"), "-")
			size, _ := strconv.Atoi(digits)
			switch how {
			case "header":
				w.Header().Set("Padding", strings.Repeat("x", size))
				size = 0
			case "sized":
				w.Header().Set("Content-Length", strconv.Itoa(size+len(productJSON)))
			}
			_, _ = w.Write(paddedProduct(size))
		})}))
		config.HTTP2, config.Timeout = http2, time.Minute
		config.Reads["unread"] = target.Read{Call: target.Call{Path: "/products/${id}"}}
		client := open(t, config)
		for _, free := range []int64{sharedBytes, 0} {
			client.memory.free.Store(free)
			for _, how := range []string{"header", "sized", "chunked"} {
				for _, size := range []int{0, 1024 - len(productJSON), 5000, 15_000, 17_000, 200_000} {
					id := how + "-" + strconv.Itoa(size)
					reply := get(client, id)
					if lost := free == 0 && size > ownBytes; lost != (reply.Fate == results.Lost) || lost == (string(reply.Value) == "39.50") || reply.Unsent {
						t.Errorf("%s with %d bytes free: %+v", id, free, reply)
					}
					client.Do(&target.Request{Route: 1, ID: []byte(id)}, reply)
					if how != "header" && reply.Fate != results.Answered {
						t.Errorf("%s took room though nothing is read from it: %+v", id, reply)
					}
					if left := client.memory.free.Load(); left != free {
						t.Fatalf("%s left %d of %d bytes free", id, left, free)
					}
				}
			}
		}
	})
}

// blanks never ends.
type blanks struct{}

func (blanks) Read(into []byte) (int, error) { return len(into), nil }

func TestEndlessBodyIsTheTargetsFaultEvenWithoutRoom(t *testing.T) {
	b := body{budget: &memoryBudget{}}
	var reply target.Reply
	fail(&reply, b.read(blanks{}, -1, true), time.Time{})
	if reply.Cause != "reply too large" || cap(b.text) > ownBytes {
		t.Errorf("%+v, holding %d bytes", reply, cap(b.text))
	}
}

func TestEndlessHeadsEnd(t *testing.T) {
	const ok = "HTTP/1.1 200 OK\r\n"
	for _, c := range []struct{ first, again, want string }{
		{ok, "Padding: " + strings.Repeat("x", 1000) + "\r\n", "reply too large"},
		{ok + strings.Repeat("a:b\r\n", 2*maxHeaders) + "\r\n", "x", "reply too large"},
		{ok + "Transfer-Encoding: chunked\r\n\r\n0\r\n", "Padding: x\r\n", "reply too large"},
		{"", "HTTP/1.1 103 Early Hints\r\n\r\n", "malformed reply"},
	} {
		config := productConfig(serveRaw(t, "127.0.0.1:0", func(conn net.Conn) bool {
			for _, err := io.WriteString(conn, c.first); err == nil; {
				_, err = io.WriteString(conn, c.again)
			}
			return false
		}))
		config.Timeout = time.Minute
		client := open(t, config)
		if reply := get(client, "k1"); reply.Cause != c.want || client.memory.free.Load() != sharedBytes {
			t.Errorf("%.30q for ever: %s, and %d bytes free", c.again, reply.Problem(), client.memory.free.Load())
		}
	}
}

func TestLargeBodiesTakeTurnsToBeUncompressed(t *testing.T) {
	packed := fasthttp.AppendGzipBytesLevel(nil, paddedProduct(maxPooledBody), fasthttp.CompressBestSpeed)
	shared, gzip := newMemoryBudget(), []byte("gzip")
	first, second := body{budget: shared, text: packed}, body{budget: shared, text: packed}
	if plain, err := first.uncompressed(gzip, time.Now()); err != nil || !bytes.HasSuffix(plain, []byte(productJSON)) {
		t.Fatal(len(plain), err)
	}
	var reply target.Reply
	_, err := second.uncompressed(gzip, time.Now())
	fail(&reply, err, time.Time{})
	if reply.Fate != results.Lost {
		t.Errorf("a second was uncompressed beside the first: %+v", reply)
	}
	first.release()
	second.release()
	if len(shared.unpacking)+len(shared.unpackingLarge) > 0 {
		t.Error("a place was not given back")
	}
}

func TestReplyLetsGoOfAHugeValue(t *testing.T) {
	reply := target.Reply{Value: make([]byte, 2*ownBytes)}
	reply.Reset()
	if cap(reply.Value) > 0 {
		t.Error("it is kept")
	}
}
