package fleet

import (
	"testing"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

// newFillRig returns once three workers have filled most keys. The server also has one entry of the application's.
func newFillRig(t *testing.T) (r *rig, pods []*process, polled func() (runner.Outcome, error), entries func() int64) {
	server, err := servers.StartValkey(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { server.Close() })
	r = newRig(t, 3, `
duration: 60s
target: {url: "`+server.URL()+`", key: "p:${id}", fill: true, ttl: 1h}
keys: {count: 30}
workloads: [{name: all, type: scan, rate: 100/s}, {name: browse, type: zipf, rate: 20/s}]
`)
	client, err := valkey.NewClient(valkey.ClientOption{InitAddress: []string{server.Addr()}, ForceSingleClient: true, DisableCache: true})
	r.must(err)
	t.Cleanup(client.Close)
	r.must(client.Do(t.Context(), client.B().Set().Key("p:other").Value("kept").Build()).Error())
	entries = func() int64 {
		size, err := client.Do(t.Context(), client.B().Dbsize().Build()).AsInt64()
		r.must(err)
		return size
	}
	pods, polled = r.startAll(), r.launch()
	r.await("the fills", func() bool { return entries() > 20 })
	return r, pods, polled, entries
}

func fillsOfAllWorkers(t *testing.T) {
	r, pods, polled, entries := newFillRig(t)
	r.interrupt()
	r.saved(polled)
	r.awaitEnd(pods...)
	if left := entries(); left != 1 {
		t.Errorf("%d entries are left", left)
	}
}

func fillsOfALostLeader(t *testing.T) {
	r, pods, polled, entries := newFillRig(t)
	r.unreachable[0].Store(true)
	r.relays[0].cut()
	r.relays[1].cut()
	outcome, err := polled()
	r.awaitEnd(pods...)
	if left := entries(); left != 1 || outcome.Left.Any() {
		t.Errorf("%d entries are left, and the launcher says %v (%v)", left, outcome.Left, err)
	}
}
