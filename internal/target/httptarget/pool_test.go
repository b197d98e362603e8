package httptarget

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/valyala/fasthttp"
	"golang.org/x/net/http2"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// writableConfig has a write without a body, which serveRaw could not skip.
func writableConfig(url string) *target.Config {
	config := productConfig(url)
	config.Writes = map[string]target.Write{"price": {Call: target.Call{Path: "/products/${id}?price=${value}"}}}
	return config
}

func send(client target.Target, request target.Request) *target.Reply {
	var reply target.Reply
	request.ID, request.Value = []byte("k1"), []byte("5")
	client.Do(&request, &reply)
	return &reply
}

func TestEachNumberAndTheWriterKeepConnectionsOfTheirOwn(t *testing.T) {
	check := func(t *testing.T, client *Client) {
		seen := map[string]target.Request{}
		requests := []target.Request{{}, {AsWriter: true}, {Connection: 1}, {Connection: 2}, {Connection: maxNumbered}}
		for _, request := range slices.Repeat(requests, 3) {
			connection := string(send(client, request).Value)
			if other, used := seen[connection]; used && poolOf(&other) != poolOf(&request) {
				t.Errorf("%+v and %+v share %s", other, request, connection)
			}
			seen[connection] = request
		}
		if wrapped := seen[string(send(client, target.Request{Connection: maxNumbered + 2}).Value)]; len(seen) != len(requests) || wrapped.Connection != 2 {
			t.Errorf("the connections are %v", slices.Collect(maps.Keys(seen)))
		}
	}
	inBothProtocols(t, func(t *testing.T, http2 bool) {
		config := productConfig(serveBoth(t, "127.0.0.1:0", &http.Server{
			Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, `{"price":%q}`, r.RemoteAddr) }),
		}))
		config.HTTP2 = http2
		check(t, open(t, config))
	})
	check(t, must(NewInProcess(productConfig("http://shop.test"), testInputs(), func(ctx *fasthttp.RequestCtx) { fmt.Fprintf(ctx, `{"price":"%p"}`, ctx) })))
}

func TestANumberKeepsItsAddressThoughTheNameRotates(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, http2 bool) {
		var addresses []netip.Addr
		port := "0"
		for i := range 3 {
			addresses = append(addresses, netip.AddrFrom4([4]byte{127, 0, 0, byte(i + 1)}))
			url := serveBoth(t, addresses[i].String()+":"+port, &http.Server{
				Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"price":%d}`, i) }),
			})
			port = url[strings.LastIndex(url, ":")+1:]
		}
		config := productConfig("http://shop.test:" + port)
		config.HTTP2 = http2
		client := open(t, config)
		client.origins[0].lookup = func(context.Context, string, string) ([]netip.Addr, error) {
			addresses = append(addresses[1:], addresses[0])
			return slices.Clone(addresses), nil
		}
		for range 2 {
			var reached string
			for number := range 6 {
				get(client, "k1")
				reached += string(send(client, target.Request{Connection: number + 1}).Value)
			}
			if err := client.origins[0].resolve(time.Now().Add(time.Minute)); err != nil || reached != "012012" {
				t.Errorf("the numbers reached %s: %v", reached, err)
			}
		}
	})
}

func TestABusyNumberDelaysNoReadAndGetsItsConnectionBack(t *testing.T) {
	virtual := clock.NewVirtual()
	var used []*fasthttp.RequestCtx
	client := must(NewInProcess(productConfig("http://shop.test"), target.Inputs{Clock: virtual}, func(ctx *fasthttp.RequestCtx) {
		used = append(used, ctx)
		virtual.Sleep(time.Second)
	}))
	err := virtual.Run(func() {
		for range 2 {
			virtual.Go(func() { send(client, target.Request{Connection: 1}) })
			virtual.Sleep(time.Millisecond)
		}
		if len(used) != 2 || used[0] == used[1] {
			t.Errorf("two reads at once used %p", used)
		}
		virtual.Sleep(2 * time.Second)
		send(client, target.Request{Connection: 1})
	})
	if err != nil || used[2] != used[0] {
		t.Error("the number moved to its spare connection", err)
	}
}

func TestSpareConnectionsAreBounded(t *testing.T) {
	const reads = maxSpares + 20
	var arrived, ended sync.WaitGroup
	arrived.Add(reads)
	url, _ := serve(t, func(http.ResponseWriter, *http.Request) { arrived.Done(); arrived.Wait() })
	config := productConfig(url)
	config.Timeout = time.Minute
	client := open(t, config)
	for range reads {
		ended.Go(func() { send(client, target.Request{Connection: 1}) })
	}
	ended.Wait()
	if kept := client.origins[0].spares(); kept != maxSpares {
		t.Errorf("%d are kept", kept)
	}
}

// serveOnce answers the first request on each connection, and hangs up on the second: its close always crosses that request.
func serveOnce(t *testing.T) (url string, ignored *atomic.Int64) {
	var served sync.Map
	ignored = new(atomic.Int64)
	return serveRaw(t, "127.0.0.1:0", func(conn net.Conn) bool {
		if _, again := served.LoadOrStore(conn, true); again {
			ignored.Add(1)
			return false
		}
		return saying(productReply, true)(conn)
	}), ignored
}

func TestAReadThatMeetsAClosedConnectionIsSentOnceMore(t *testing.T) {
	url, _ := serveOnce(t)
	client := open(t, productConfig(url))
	for i := range 5 {
		if reply := get(client, "k1"); !reply.HasValue || reply.Resent != (i > 0) {
			t.Errorf("read %d: %+v", i, reply)
		}
	}
}

func TestOnlyAReadWithoutAByteOnAUsedConnectionIsSentAgain(t *testing.T) {
	for name, c := range map[string]struct {
		request target.Request
		used    bool
		last    string
		want    int64
	}{
		"a read":             {used: true, want: 2},
		"on a new one":       {want: 1},
		"after a first byte": {used: true, last: "H", want: 1},
		"a write":            {request: target.Request{Write: true}, used: true, want: 1},
	} {
		var broken atomic.Bool
		var requests atomic.Int64
		client := open(t, writableConfig(serveRaw(t, "127.0.0.1:0", func(conn net.Conn) bool {
			if !broken.Load() {
				return saying(productReply, true)(conn)
			}
			requests.Add(1)
			return saying(c.last, false)(conn)
		})))
		for i := 0; c.used && i < 2; i++ {
			send(client, target.Request{AsWriter: c.request.Write})
		}
		broken.Store(true)
		if reply := send(client, c.request); reply.Fate != results.Failed || reply.Unsent || reply.Resent != (c.want == 2) || requests.Load() != c.want {
			t.Errorf("%s: %d requests, and %+v", name, requests.Load(), reply)
		}
	}
}

func TestAReadIsSentAgainAfterAnHTTP2ConnectionEnds(t *testing.T) {
	client := openHTTP2(t, serveFrames(t, func(framer *http2.Framer, stream uint32) bool {
		const status200 = 0x88
		return stream == 1 && framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: []byte{status200}, EndStream: true, EndHeaders: true}) == nil
	}))
	for i := range 3 {
		if reply := get(client, "k1"); reply.Fate != results.Answered || reply.Resent != (i > 0) {
			t.Errorf("read %d: %+v", i, reply)
		}
	}
}

func TestAWriteAvoidsAConnectionThatMayBeClosing(t *testing.T) {
	url, ignored := serveOnce(t)
	client := open(t, writableConfig(url))
	get(client, "k1")
	get(client, "k1")
	for range 5 {
		if reply := send(client, target.Request{Write: true}); reply.Fate != results.Answered || ignored.Load() != 1 {
			t.Fatalf("%d requests were ignored, and the write got %+v", ignored.Load(), reply)
		}
	}

	url, connections := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, productJSON) })
	client = open(t, writableConfig(url))
	get(client, "k1")
	get(client, "k1")
	for range 50 {
		send(client, target.Request{Write: true})
	}
	if connections.Load() > 10 {
		t.Errorf("50 writes to a server that keeps connections open took %d", connections.Load())
	}
}
