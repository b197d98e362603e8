package httptarget

import (
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/target"

	"github.com/cachedrill/cachedrill/results"
)

func FuzzToken(f *testing.F) {
	for _, seed := range []string{"abc\n", `{"access_token":"a","expires_in":1e99,"expiry":"2030-01-01T00:00:00Z"}`, "a.eyJleHAiOjE3MDAwMDAwMDB9.c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		issued := time.Unix(1e9, 0)
		token, expires, err := (&tokenSource{Lifetime: time.Hour}).parse([]byte(text), issued)
		if err == nil && (token == "" || strings.ContainsAny(token, "\r\n") || expires.After(issued.Add(time.Hour))) {
			t.Errorf("it reads as %q until %s", token, expires)
		}
	})
}

func FuzzAddress(f *testing.F) {
	for _, seed := range []string{"https://u:p@shop.example:8443/a%20b/", "http://[::1]", "http://${env:HOST}:0"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		a, err := parseAddress(text, func(string) (string, error) { return "shop.example", nil })
		if err == nil && (a.host == "" || a.port == 0 || strings.ContainsAny(a.authority+a.prefix+a.basicAuth, "\r\n")) {
			t.Errorf("it reads as %+v", a)
		}
	})
}

func FuzzReply(f *testing.F) {
	for _, seed := range []string{productReply, "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\na: b\r\n\r\n",
		"HTTP/1.0 200 OK\r\nContent-Encoding: zstd\r\n\r\n\x28\xb5\x2f\xfd"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		client := hearing(strings.NewReader(text))
		if reply := get(client, "k1"); (reply.Fate == results.Answered) != (reply.Cause == "") || client.memory.free.Load() != sharedBytes {
			t.Errorf("%+v, and %d bytes free", reply, client.memory.free.Load())
		}
	})
}

func FuzzLink(f *testing.F) {
	for _, seed := range []string{"v3", "/files/k7.jpg?a=b#c", "//elsewhere.example/", "../%2e%2e/a b", "a:b"} {
		f.Add(seed)
	}
	client := hearing(nil)
	f.Fuzz(func(t *testing.T, link string) {
		path := string(client.resolve(&target.Request{ID: []byte("k1")}, &target.Reply{Value: []byte(link)}))
		if path != "" && (path[0] != '/' || strings.ContainsAny(path, " \r\n")) {
			t.Errorf("it leads to %q", path)
		}
	})
}
