package httptarget

import (
	"errors"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

func TestStackedEncodingsAreUndoneInTurn(t *testing.T) {
	const text = `{"price": 39.50, "cart": "cart-of-anna"}`
	once := gzipped(text + strings.Repeat(" ", 100))
	twice, mixed := gzipped(string(once)), fasthttp.AppendBrotliBytes(nil, once)
	cases := map[string]struct {
		lines   []string
		body    []byte
		mistake string
	}{
		"list":      {[]string{"gzip, gzip"}, twice, ""},
		"lines":     {[]string{"gzip", "gzip"}, twice, ""},
		"mixed":     {[]string{"gzip", "BR"}, mixed, ""},
		"identity":  {[]string{"identity", "gzip,", "identity"}, once, ""},
		"reversed":  {[]string{"br, gzip"}, mixed, "gzip: invalid header"},
		"only-once": {[]string{"gzip", "gzip"}, once, "gzip: invalid header"},
		"unknown":   {[]string{"compress", "gzip"}, once, `"compress" is none of`},
		"endless":   {[]string{"gzip, gzip, gzip, gzip, gzip"}, gzipped(string(gzipped(string(gzipped(string(twice)))))), "over 4 times"},
	}
	url := serveBoth(t, "127.0.0.1:0", &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c := cases[path.Base(r.URL.Path)]
		w.Header()["Content-Encoding"] = c.lines
		_, _ = w.Write(c.body)
	})})
	inBothProtocols(t, func(t *testing.T, http2 bool) {
		config := productConfig(url)
		config.HTTP2 = http2
		client := openWithPersonas(t, config)
		for name, c := range cases {
			for range 3 { // the body is known by the third time
				var reply target.Reply
				client.Do(&target.Request{ID: []byte(name)}, &reply)
				isRead := string(reply.Value) == "39.50" && reply.Search.Broken.Any()
				isRefused := reply.Cause == "undecodable body" && strings.Contains(reply.Err.Error(), c.mistake) && reply.Search.Unreadable
				if isRead != (c.mistake == "") || isRefused == isRead {
					t.Errorf("%s: %+v", name, reply)
				}
			}
		}
	})
}

func TestAHeadIsReadHoweverItComes(t *testing.T) {
	const chunks = "Transfer-Encoding: chunked\r\n\r\nc\r\n{\"price\": 39\r\n4\r\n.50}\r\n0\r\n\r\n"
	twice := gzipped(string(gzipped(productJSON)))
	for text, want := range map[string]error{
		"HTTP/1.1 200 OK\r\n" + chunks:                                            nil,
		"HTTP/1.0 200 OK\r\n" + chunks:                                            errChunksInHTTP10,
		"HTTP/1.0 200 OK\r\n\r\n" + productJSON:                                   nil,
		"HTTP/1.1 200 OK\nContent-Length: 53\n\n" + productJSON:                   errBareLineFeed,
		"\r\n" + productReply:                                                     nil,
		"HTTP/1.1 103 Early Hints\r\nContent-Encoding: br\r\n\r\n" + productReply: nil,
		packedReply("gzip,\r\n gzip", twice):                                      nil,
		packedReply("gzip\r\nPadding: "+strings.Repeat("x", initialHeaderBytes)+"\r\ncontent-encoding:gzip", twice): nil,
	} {
		for _, from := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			reply := get(hearing(from), "k1")
			if !errors.Is(reply.Err, want) || (reply.Fate == results.Answered && string(reply.Value) == "39.50") != (want == nil) {
				t.Errorf("%.80q: %+v", text, reply)
			}
		}
	}
}
