package httptarget

import (
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"golang.org/x/net/netutil"

	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

func TestNumberedConnectionsDoNotHoldAllOfAServersThreads(t *testing.T) {
	const threads = 4
	var open atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.Listener = netutil.LimitListener(server.Listener, threads)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			open.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	client := must(New(writableConfig(server.URL), target.Inputs{}))
	defer client.Close()

	for number := 1; number <= 3*threads; number++ {
		if reply := send(client, target.Request{Connection: number}); reply.Fate != results.Answered {
			t.Fatalf("connection %d: %s", number, reply.Problem())
		}
	}
	if reply := send(client, target.Request{Write: true}); reply.Fate != results.Answered || open.Load() != 3*threads+1 {
		t.Errorf("the write got %q, on connection %d", reply.Problem(), open.Load())
	}
}
