//go:build !race

package target

import (
	"strings"
	"testing"
)

func TestSweepPresetsForAllocations(t *testing.T) {
	t.Setenv("TOKEN", "t0ken")
	url := serveRaw(t, "127.0.0.1:0", saying(strings.Replace(productReply, "HIT",
		"Hit from cloudfront\r\nX-Varnish: 5 3\r\nCache-Status: a; fwd=miss, b; hit\r\nX-Cache-Status: MISS", 1), true))
	for preset := range presets {
		config := productConfig(url)
		config.Token, config.Headers = &Token{Env: "TOKEN"}, map[string]string{"Authorization": "Bearer ${token}"}
		config.Reads["product"] = Read{Call: Call{Path: "/${id}/${region}"}, Value: &Field{JSON: "price"}, Hit: &Hit{Preset: preset}}
		client := open(t, config)
		if err := client.Start(); err != nil {
			t.Fatal(err)
		}
		request, reply := Request{ID: []byte("k7"), Rank: 7}, Reply{}
		if n := testing.AllocsPerRun(200, func() { client.Do(&request, &reply) }); n != 0 || !reply.HasValue {
			t.Errorf("%s: %v allocations a request, and %+v", preset, n, reply)
		}
	}
}
