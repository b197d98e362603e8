package httptarget

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/target"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/results"
)

// hearing returns a client with one connection, on which it reads from the given stream.
func hearing(stream io.Reader) *Client {
	client := must(NewInProcess(productConfig("http://127.0.0.1:1"), testInputs(), func(*fasthttp.RequestCtx) {}))
	c := client.origins[0].takeInProcess(loadPool)
	c.reader = bufio.NewReaderSize(stream, initialHeaderBytes)
	c.pool.push(c)
	return client
}

func TestAReplyCutAnywhereIsAnError(t *testing.T) {
	packed := func(encoding string, pack func(dst, src []byte) []byte) string {
		return "HTTP/1.1 200 OK\r\nContent-Encoding: " + encoding + "\r\n\r\n" + string(pack(nil, []byte(productJSON)))
	}
	for _, whole := range []string{
		productReply,
		"HTTP/1.1 103 Early Hints\r\n\r\n" + productReply,
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nb\r\n" + productJSON[:11] + "\r\n2a;x\r\n" + productJSON[11:] + "\r\n0\r\na: b\r\n\r\n",
		// These end with the connection, so only the compression can tell.
		packed("gzip", fasthttp.AppendGzipBytes), packed("deflate", fasthttp.AppendDeflateBytes),
		packed("br", fasthttp.AppendBrotliBytes), packed("zstd", fasthttp.AppendZstdBytes),
	} {
		for length := range len(whole) + 1 {
			if strings.Contains(whole, "Content-Encoding") && length == strings.Index(whole, "\r\n\r\n")+4 {
				continue // that is a whole reply with an empty body
			}
			client := hearing(strings.NewReader(whole[:length]))
			reply := get(client, "k1")
			if complete := length == len(whole); complete != (reply.Fate == results.Answered) || complete != (string(reply.Value) == "39.50") {
				t.Errorf("%q: %+v", whole[:length], reply)
			}
			if r := client.memory; r.free.Load() != sharedBytes || len(r.unpacking)+len(r.unpackingLarge) > 0 {
				t.Fatalf("%q kept its room", whole[:length])
			}
		}
	}
}

func TestAReplyWithoutABodyShowsNothingOfTheOneBefore(t *testing.T) {
	var next atomic.Pointer[string]
	config := productConfig(serveRaw(t, "127.0.0.1:0", func(conn net.Conn) bool { return saying(*next.Load(), true)(conn) }))
	config.Timeout = time.Minute
	client := open(t, config)
	for _, c := range []struct {
		head bool
		text string
	}{
		{true, "HTTP/1.1 200 OK\r\nContent-Length: 9999999999\r\nContent-Encoding: gzip\r\n\r\n"},
		{true, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"},
		{true, "HTTP/1.1 200 OK\r\nContent-Length: 53\r\n\r\n" + productJSON},
		{false, "HTTP/1.1 304 Not Modified\r\nContent-Length: 9999999999\r\nContent-Encoding: gzip\r\n\r\n"},
		{false, "HTTP/1.1 100 Continue\r\nX-Cache: HIT\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n"},
		{false, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"},
	} {
		next.Store(new(productReply))
		if reply := get(client, "k1"); string(reply.Value) != "39.50" {
			t.Errorf("before %q: %+v", c.text, reply)
		}
		next.Store(&c.text)
		var reply target.Reply
		client.Do(&target.Request{ID: []byte("k1"), Path: []byte("/products/k1"), Head: c.head, Condition: "If-None-Match: *\r\n"}, &reply)
		if reply.Fate != results.Answered || reply.HasValue || reply.HitField {
			t.Errorf("%q: %+v", c.text, reply)
		}
	}
}

// The sizes are those at which a reply exactly fills one of the readers.
func TestBytesBeyondAReplyAreNotTakenForTheNext(t *testing.T) {
	const head = "HTTP/1.1 204 No Content\r\nPadding: %s\r\n\r\n"
	for _, size := range []int{100, 5000, ownBytes, 2 * ownBytes, maxHeaderBytes} {
		first := fmt.Sprintf(head, strings.Repeat("x", size-len(head)+len("%s")))
		client := hearing(io.MultiReader(strings.NewReader(first[:size-10]), strings.NewReader(first[size-10:]+productReply)))
		if reply := get(client, "k1"); reply.Status != 204 || len(client.origins[0].inProcess.pool(loadPool).idle) > 0 {
			t.Errorf("after %d bytes and status %d, the connection is kept", size, reply.Status)
		}
	}
}
