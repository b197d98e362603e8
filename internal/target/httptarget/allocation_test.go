//go:build !race

package httptarget

import (
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/target"
)

func TestSweepPresetsForAllocations(t *testing.T) {
	slow.Skip(t)
	t.Setenv("TOKEN", "t0ken")
	url := serveRaw(t, "127.0.0.1:0", saying(strings.Replace(productReply, "HIT",
		"Hit from cloudfront\r\nX-Varnish: 5 3\r\nCache-Status: a; fwd=miss, b; hit\r\nX-Cache-Status: MISS", 1), true))
	for _, preset := range []string{"cache-status", "cloudfront", "fastly", "cloudflare", "varnish", "nginx"} {
		config := productConfig(url)
		config.Token, config.Headers = &target.Token{Env: "TOKEN"}, map[string]string{"Authorization": "Bearer ${token}"}
		config.Reads["product"] = target.Read{Call: target.Call{Path: "/${id}/${region}"}, Value: &target.Field{JSON: "price"}, Hit: &target.Hit{Preset: preset}}
		client := open(t, config)
		if err := client.startToken(); err != nil {
			t.Fatal(err)
		}
		request, reply := target.Request{ID: []byte("k7"), Rank: 7}, target.Reply{}
		if n := testing.AllocsPerRun(200, func() { client.Do(&request, &reply) }); n != 0 || !reply.HasValue {
			t.Errorf("%s: %v allocations a request, and %+v", preset, n, reply)
		}
	}
}

func TestSweepPersonasForAllocations(t *testing.T) {
	slow.Skip(t)
	const page = "HTTP/1.1 200 OK\r\nSet-Cookie: cart=cart-of-anna\r\nContent-Length: 53\r\n\r\n" + productJSON
	client := openWithPersonas(t, productConfig(serveRaw(t, "127.0.0.1:0", saying(page, true))))
	request, reply := target.Request{ID: []byte("k7"), Persona: 2, Query: []byte("a=1")}, target.Reply{}
	if n := testing.AllocsPerRun(200, func() { client.Do(&request, &reply) }); n != 0 || !reply.Search.Broken.Any() {
		t.Errorf("%v allocations a request, and %+v", n, reply)
	}
}

func TestSweepCompressedRepliesForAllocations(t *testing.T) {
	slow.Skip(t)
	page := `{"price":39.50,"reviews":[` + strings.Repeat(`{"stars":4,"text":"as described"},`, 1000) + `{}]}`
	client := open(t, productConfig(serveRaw(t, "127.0.0.1:0", saying(packedReply("gzip", gzipped(page)), true))))
	for _, request := range []target.Request{{}, {Connection: 7, Variant: 1}, {AsWriter: true}} {
		var reply target.Reply
		if n := testing.AllocsPerRun(200, func() { client.Do(&request, &reply) }); n != 0 || !reply.HasValue {
			t.Errorf("%+v: %v allocations a request, and %+v", request, n, reply)
		}
	}
}
