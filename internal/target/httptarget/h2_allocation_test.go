//go:build !race

package httptarget

import (
	"testing"

	"github.com/cachedrill/cachedrill/internal/target"
)

func TestSweepHTTP2ForAllocations(t *testing.T) {
	client := openHTTP2(t, startNginx(t, `server { listen 127.0.0.1:%d http2; add_header X-Cache HIT; add_header X-Request $request_id; return 200 '`+productJSON+`'; }`))
	request, reply := target.Request{ID: []byte("k7"), Rank: 7}, target.Reply{}
	if n := testing.AllocsPerRun(200, func() { client.Do(&request, &reply) }); n != 0 || !reply.HasValue || !reply.Hit {
		t.Errorf("%v allocations a request, and %+v", n, reply)
	}
}
