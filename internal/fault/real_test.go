package fault_test

import (
	"io"
	"sync"
	"testing"
	"time"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/pgctl"
	"github.com/cachedrill/cachedrill/internal/system/valkeyctl"
	"github.com/cachedrill/cachedrill/results"
)

func keep(t *testing.T, opened io.Closer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { opened.Close() })
}

func runReal(t *testing.T, system control.System, steps ...fault.Step) map[string]results.Step {
	t.Helper()
	plan, err := fault.Prepare(steps, system)
	if err != nil {
		t.Fatal(err)
	}
	var mu sync.Mutex
	states := map[string]results.Step{}
	c := clock.NewReal()
	plan.Run(c, time.Minute, c.NewEvent(), func(s results.Step) {
		mu.Lock()
		defer mu.Unlock()
		states[s.Name] = s
	})
	t.Logf("%+v", states)
	return states
}

// wantBystanders checks which shards keep an entry that the steps know nothing of.
func wantBystanders(t *testing.T, system control.System, survive []bool, steps ...fault.Step) {
	t.Helper()
	for shard := range survive {
		if err := system.Cache.Plant(shard, "bystander"); err != nil {
			t.Fatal(err)
		}
	}
	got := runReal(t, system, steps...)
	for _, s := range steps {
		wantClean(t, got[s.Name])
	}
	for shard, want := range survive {
		if there, err := system.Cache.Planted(shard, "bystander"); err != nil || there != want {
			t.Errorf("shard %d: entry there %v, %v; want %v", shard, there, err, want)
		}
	}
}

func TestRealCluster(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	cluster, err := servers.StartValkeyCluster(t.Context(), servers.ValkeyOptions{Shards: 4})
	keep(t, cluster, err)
	cache, err := valkeyctl.Open(driver.CacheConfig{URL: cluster.URL()})
	keep(t, cache, err)
	system := control.System{Cache: cache, Processes: cluster, CacheKey: func(id string) (string, error) { return "product:{" + id + "}", nil }}

	byKey := with(step("b", "kill-shard", 0, 2*second), func(s *fault.Step) { s.ShardOf = "k7" })
	// Shard 0 is the one that the URL names.
	wantBystanders(t, system, []bool{false, false, true, false}, byKey, kill("a", 0, 0, 2*second), onShard(flush("d", 500*ms, 0), 3))
	wantBystanders(t, system, make([]bool, 4), flush("all", 0, 0))

	roll, err := fault.Unroll([]fault.Step{repeated(onShard(flush("roll", 0, 0), fault.Each), second, 2)}, time.Minute, system)
	if err != nil {
		t.Fatal(err)
	}
	wantBystanders(t, system, []bool{false, false, true, true}, roll...)
}

func TestRealStandalone(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	server, err := servers.StartValkey(t.Context())
	keep(t, server, err)
	cache, err := valkeyctl.Open(driver.CacheConfig{URL: server.URL()})
	keep(t, cache, err)
	client, err := valkey.NewClient(valkey.ClientOption{InitAddress: []string{server.Addr()}, DisableCache: true})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if err := client.Do(t.Context(), client.B().Set().Key("entry").Value("1").Build()).Error(); err != nil {
		t.Fatal(err)
	}
	wantBystanders(t, control.System{Cache: cache, CacheDisposable: true}, []bool{false}, flush("all", 0, 0))
}

// deafReplica accepts a delay and does nothing with it.
type deafReplica struct{ control.Replica }

func (deafReplica) SetDelay(control.Delay) error { return nil }

func TestRealReplica(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	postgres, err := servers.StartPostgres(t.Context())
	keep(t, postgres, err)
	replica, err := pgctl.Open(driver.DatabaseConfig{Primary: postgres.PrimaryDSN, Replica: postgres.ReplicaDSN})
	keep(t, replica, err)

	wantClean(t, runReal(t, control.System{Replica: replica}, lag("lag", 200*ms, 0, 3*second))["lag"])
	if delay, err := replica.Delay(); err != nil || delay != (control.Delay{}) {
		t.Errorf("left %+v, %v", delay, err)
	}
	if s := runReal(t, control.System{Replica: deafReplica{replica}}, lag("lag", 400*ms, 0, 1600*ms))["lag"]; s.Confirmed {
		t.Errorf("confirmed a delay that was never set: %+v", s)
	}
}
