package httptarget

import (
	"bufio"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

func productConfig(url string) *target.Config {
	config := &target.Config{URL: url, Reads: map[string]target.Read{"product": {
		Call:     target.Call{Path: "/products/${id}", Version: &target.Field{JSON: "meta.version"}},
		Value:    &target.Field{JSON: "price"},
		Hit:      &target.Hit{Test: target.Test{Field: target.Field{Header: "x-cache"}, Equals: new("HIT")}},
		Degraded: &target.Test{Field: target.Field{JSON: "degraded"}, Equals: new("true")},
	}}}
	config.SetDefaults()
	return config
}

// testInputs has a key file whose region is "r/" and the key's rank.
func testInputs() target.Inputs {
	return target.Inputs{
		Env:     func(name string) (string, error) { return os.Getenv(name), nil },
		Columns: []string{"sku", "region"},
		AppendColumn: func(dst []byte, rank int64, column int) []byte {
			return strconv.AppendInt(append(dst, [...]string{"s/", "r/"}[column]...), rank, 10)
		},
	}
}

func open(t testing.TB, config *target.Config) *Client {
	t.Helper()
	client, err := New(config, testInputs())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	for _, o := range client.origins {
		o.starvedAfter = time.Hour // or a slow moment would change which connections are kept
	}
	return client
}

// serve returns a server's URL and the number of connections that it has accepted.
func serve(t *testing.T, handler http.HandlerFunc) (string, *atomic.Int64) {
	var connections atomic.Int64
	server := httptest.NewUnstartedServer(handler)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL, &connections
}

// serveRaw calls answer for each request, and closes the connection when it returns false.
func serveRaw(t testing.TB, address string, answer func(net.Conn) bool) string {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				lines := bufio.NewReader(conn)
				for line, err := lines.ReadSlice('\n'); err == nil && (len(line) > 2 || answer(conn)); {
					line, err = lines.ReadSlice('\n')
				}
			}()
		}
	}()
	return "http://" + listener.Addr().String()
}

func saying(text string, keepOpen bool) func(net.Conn) bool {
	reply := []byte(text)
	return func(conn net.Conn) bool {
		_, err := conn.Write(reply)
		return err == nil && keepOpen
	}
}

func get(client target.Target, id string) *target.Reply {
	var reply target.Reply
	client.Do(&target.Request{ID: []byte(id)}, &reply)
	return &reply
}

const (
	productJSON  = `{"price":39.50,"meta":{"version":8},"degraded":false}`
	productReply = "HTTP/1.1 200 OK\r\nX-Cache: HIT\r\nContent-Length: 53\r\n\r\n" + productJSON
)

func TestFieldsAreReadFromEveryShapeOfReply(t *testing.T) {
	url, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Add("X-Cache", "MISS") // the origin's, replayed
		w.Header().Add("X-Cache", "hit")
		switch r.URL.Path[len("/products/"):] {
		case "chunked":
			fmt.Fprint(w, productJSON[:11])
			w.(http.Flusher).Flush()
			fmt.Fprint(w, productJSON[11:])
		case "gzip":
			w.Header().Set("Content-Encoding", "gzip")
			packed := gzip.NewWriter(w)
			fmt.Fprint(packed, productJSON)
			packed.Close()
		case "large":
			fmt.Fprintf(w, `{"text":"%s",%s`, strings.Repeat("x", 5<<20), productJSON[1:])
		case "large-headers":
			w.Header().Set("Set-Cookie", strings.Repeat("x", 50_000))
			fmt.Fprint(w, productJSON)
		case "early-hints":
			w.WriteHeader(http.StatusEarlyHints)
			fmt.Fprint(w, productJSON)
		case "closing":
			w.Header().Set("Connection", "close")
			fmt.Fprint(w, productJSON)
		}
	})
	client := open(t, productConfig(url))
	for _, shape := range []string{"chunked", "gzip", "large", "large-headers", "early-hints", "closing", "chunked"} {
		reply := get(client, shape)
		want := results.Marks{Hit: true, HitField: true, DegradedField: true}
		if reply.Fate != results.Answered || string(reply.Value) != "39.50" || reply.Version.Number != 8 || reply.Marks != want {
			t.Errorf("%s: got %+v", shape, reply)
		}
	}
}

func TestStatuses(t *testing.T) {
	url, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		var status int
		_, _ = fmt.Sscanf(r.URL.Path, "/products/%d", &status)
		w.Header().Set("Location", "/products/200")
		w.WriteHeader(status)
	})
	for _, c := range []struct {
		status string
		absent bool
		expect []int
		want   results.Fate
	}{
		{"204", false, nil, results.Answered},
		{"304", false, nil, results.Unexpected},
		{"304", false, []int{200, 304}, results.Unexpected},
		{"302", false, nil, results.Unexpected},
		{"404", false, nil, results.Unexpected},
		{"404", true, nil, results.Answered},
		{"429", false, []int{200, 429}, results.Answered},
		{"204", false, []int{200, 429}, results.Unexpected},
	} {
		config := productConfig(url)
		config.Reads["product"] = target.Read{Call: target.Call{Path: "/products/${id}", Expect: c.expect}}
		var reply target.Reply
		open(t, config).Do(&target.Request{ID: []byte(c.status), Absent: c.absent}, &reply)
		if reply.Fate != c.want {
			t.Errorf("%+v: got %+v", c, reply)
		}
	}
}

func TestAWriteArrivesAsWritten(t *testing.T) {
	t.Setenv("TOKEN", "t0ken")
	arrived := make(chan string, 1)
	url, _ := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		arrived <- strings.Join([]string{r.Method, r.Host, r.RequestURI, r.Header.Get("Authorization"), r.Header.Get("Content-Type"), string(body)}, " ")
	})
	config := productConfig(url + "/v1/")
	config.Headers = map[string]string{"authorization": "Bearer ${env:TOKEN}", "host": "shop.example"}
	config.Writes = map[string]target.Write{"price": {Call: target.Call{Path: "/p/${id}", Body: `{"price": ${value}}`}}}
	open(t, config).Do(&target.Request{Write: true, ID: []byte("a/b c"), Value: []byte("12")}, &target.Reply{})
	if got, want := <-arrived, `PUT shop.example /v1/p/a%2Fb%20c Bearer t0ken application/json {"price": 12}`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestARequestLargerThanTheSocketBufferArrivesWhole(t *testing.T) {
	url, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprintf(w, `{"price": %d}`, size)
	})
	config := productConfig(url)
	config.Reads["product"] = target.Read{Call: target.Call{Method: "POST", Path: "/", Body: strings.Repeat("x", 16<<20)}, Value: &target.Field{JSON: "price"}}
	if reply := get(open(t, config), "k1"); string(reply.Value) != "16777216" {
		t.Errorf("got %+v", reply)
	}
}

func TestConnectionsAreReusedAfterErrorsWithBodies(t *testing.T) {
	slow.Skip(t)
	var requests atomic.Int64
	url, connections := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1)%3 == 0 {
			http.Error(w, strings.Repeat("trace ", 2000), http.StatusInternalServerError)
		}
	})
	client, failures := open(t, productConfig(url)), 0
	for range 10_000 {
		if get(client, "k1").Cause == "status 500" {
			failures++
		}
	}
	if failures != 3333 || requests.Load() != 10_000 || connections.Load() != 1 {
		t.Errorf("%d failures, %d requests, %d connections", failures, requests.Load(), connections.Load())
	}
}

func TestFailuresAreNamedAndNeverRetried(t *testing.T) {
	for want, answer := range map[string]func(net.Conn) bool{
		"connection closed": saying(productReply[:70], false),
		"malformed reply":   saying("+PONG\r\n\r\n", true),
		"timeout":           saying("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{", true),
		"reply too large":   saying("HTTP/1.1 200 OK\r\nContent-Length: 9999999999\r\n\r\n", true),
		"undecodable body":  saying("HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: 2\r\n\r\n{}", true),
	} {
		var requests atomic.Int64
		config := productConfig(serveRaw(t, "127.0.0.1:0", func(conn net.Conn) bool { requests.Add(1); return answer(conn) }))
		config.Timeout = time.Second
		if reply := get(open(t, config), "k1"); reply.Cause != want || reply.Unsent || reply.HasValue || requests.Load() != 1 {
			t.Errorf("%s: %d requests, %+v", want, requests.Load(), reply)
		}
	}
}

func TestExhaustionIsTheGeneratorsFault(t *testing.T) {
	for _, errno := range []syscall.Errno{syscall.EADDRNOTAVAIL, syscall.EMFILE} {
		var reply target.Reply
		fail(&reply, &net.OpError{Op: "dial", Err: os.NewSyscallError("connect", errno)}, time.Now())
		if reply.Fate != results.Lost || !strings.HasPrefix(reply.Cause, "generator") {
			t.Errorf("%v: got %+v", errno, reply)
		}
	}
}

func TestAConnectionClosedWhileIdleIsNoError(t *testing.T) {
	closed := make(chan struct{}, 1)
	client := open(t, productConfig(serveRaw(t, "127.0.0.1:0", func(conn net.Conn) bool {
		saying(productReply, true)(conn)
		conn.Close()
		closed <- struct{}{}
		return false
	})))
	for range 3 {
		if reply := get(client, "k1"); reply.Fate != results.Answered {
			t.Fatalf("got %+v", reply)
		}
		<-closed
		time.Sleep(2 * checkAfter)
	}
}

func TestAllOfANamesAddressesAreUsedAndAChangeIsFollowed(t *testing.T) {
	inBothProtocols(t, func(t *testing.T, http2 bool) {
		var counts [3]atomic.Int64
		port := "0"
		for i := range counts {
			url := serveBoth(t, fmt.Sprintf("127.0.0.%d:%s", i+1, port), &http.Server{
				Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) { counts[i].Add(1) }),
			})
			port = url[strings.LastIndex(url, ":")+1:]
		}
		config := productConfig("http://shop.test:" + port)
		config.HTTP2 = http2
		client := open(t, config)
		o := client.origins[0]
		var current atomic.Pointer[[]netip.Addr]
		o.lookup = func(context.Context, string, string) ([]netip.Addr, error) { return *current.Load(), nil }

		current.Store(&[]netip.Addr{netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("127.0.0.2")})
		for range 10 {
			get(client, "k1")
		}
		if counts[0].Load() != 5 || counts[1].Load() != 5 {
			t.Errorf("the two addresses got %d and %d of 10", counts[0].Load(), counts[1].Load())
		}

		current.Store(&[]netip.Addr{netip.MustParseAddr("127.0.0.3")})
		o.lookedUp = o.lookedUp.Add(-2 * lookupEvery)
		for deadline := time.Now().Add(10 * time.Second); counts[2].Load() == 0 && time.Now().Before(deadline); {
			get(client, "k1")
		}
		before := counts[2].Load()
		for range 10 {
			get(client, "k1")
		}
		if got := counts[2].Load() - before; got != 10 {
			t.Errorf("the new address got %d of 10", got)
		}
	})
}

func BenchmarkRead(b *testing.B) {
	client := open(b, productConfig(serveRaw(b, "127.0.0.1:0", saying(productReply, true))))
	request, reply := target.Request{ID: []byte("k7")}, target.Reply{}
	b.ReportAllocs()
	for b.Loop() {
		client.Do(&request, &reply)
		if !reply.HasValue {
			b.Fatalf("got %+v", reply)
		}
	}
}

func TestOnlyASuccessCanLackItsValue(t *testing.T) {
	url, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(path.Base(r.URL.Path))
		w.WriteHeader(status)
	})
	config := productConfig(url)
	product := config.Reads["product"]
	product.Expect = []int{200, 429}
	config.Reads["product"] = product
	client := open(t, config)
	for status, want := range map[string]bool{"200": true, "429": false} {
		if reply := get(client, status); reply.Fate != results.Answered || reply.NoValue != want {
			t.Errorf("status %s: got %+v", status, reply)
		}
	}
}

func TestALoggedPathGoesAsItStands(t *testing.T) {
	seen := make(chan string, 1)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen <- fmt.Sprint(r.Method, " ", r.RequestURI, " ", r.Header.Get("X-Team"), " ", r.ContentLength)
		w.Header().Set("Price", "5")
		if status, err := strconv.Atoi(r.URL.Query().Get("status")); err == nil {
			w.WriteHeader(status)
		}
		_, _ = w.Write([]byte("a page"))
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	defer server.Close()

	for _, http2 := range []bool{false, true} {
		config := &target.Config{URL: server.URL + "/prefix", HTTP2: http2, Headers: map[string]string{"X-Team": "sre"}, Reads: map[string]target.Read{
			"product": {Call: target.Call{Method: "POST", Path: "/p/${id}", Body: "x"}, Value: &target.Field{Header: "Price"}},
		}}
		config.SetDefaults()
		client, err := New(config, target.Inputs{})
		if err != nil {
			t.Fatal(err)
		}
		for _, c := range []struct {
			method, path, id string
			also             int
			fate             results.Fate
			value            bool
		}{
			{"GET", "/p/a%2Fb?x=1&y=%20", "a/b", 0, results.Answered, true},
			{"HEAD", "/p/a", "a", 0, results.Answered, true},
			{"GET", "/a/../site.css", "", 0, results.Answered, false},
			{"GET", "/p/a?status=301", "a", 301, results.Answered, false},
			{"GET", "/p/a?status=302", "a", 301, results.Unexpected, false},
			{"GET", "/p/a?status=404", "a", 0, results.Unexpected, false},
		} {
			var reply target.Reply
			client.Do(&target.Request{ID: []byte(c.id), Path: []byte(c.path), Head: c.method == "HEAD", Also: c.also}, &reply)
			if reply.Fate != c.fate || reply.HasValue != c.value || reply.NoValue {
				t.Fatalf("http2 %t, %+v: got %+v", http2, c, reply)
			}
			if got, want := <-seen, c.method+" "+c.path+" sre 0"; got != want {
				t.Errorf("http2 %t: the server saw %q, want %q", http2, got, want)
			}
		}
		client.Close()
	}
}
