package engine

import (
	"bytes"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/valkey-io/valkey-go"

	"github.com/cachedrill/cachedrill/internal/base/hashslot"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// valkeyAt returns a function that runs a command on one node, and prints its reply or error.
func valkeyAt(t *testing.T, address, password string) func(words ...string) string {
	client, err := valkey.NewClient(valkey.ClientOption{InitAddress: []string{address}, Password: password, ForceSingleClient: true, DisableCache: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return func(words ...string) string {
		reply, err := client.Do(t.Context(), client.B().Arbitrary(words...).Build()).ToAny()
		if err != nil {
			return err.Error()
		}
		return fmt.Sprint(reply)
	}
}

// driveValkey calls meanwhile between preflight and the load, and returns each workload's counts.
func driveValkey(t *testing.T, text string, meanwhile func()) []results.Counts {
	t.Helper()
	return driveValkeyWith(t, text, meanwhile, func() {})
}

// beforeRemoval lets a test see the filler.
type beforeRemoval struct {
	control.FillerRemover
	check func()
}

func (b beforeRemoval) RemoveFiller(filler control.Filler) error {
	b.check()
	return b.FillerRemover.RemoveFiller(filler)
}

// driveValkeyWith also calls filled, after the load and before its filler is removed.
func driveValkeyWith(t *testing.T, text string, meanwhile, filled func()) []results.Counts {
	t.Helper()
	p, err := profile.Parse("p.yaml", []byte(text), profile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	env, err := connect.Open(t.Context(), p, connect.Access{Say: func(string) {}})
	if err != nil {
		t.Fatal(err)
	}
	defer env.Close()
	env.System.Filler = beforeRemoval{env.System.Filler, filled}
	stop := run.NewStop(env.Clock)
	prepared, err := preflight.Prepare(p, env, stop)
	if err != nil {
		t.Fatal(err)
	}
	meanwhile()
	var out bytes.Buffer
	if outcome, err := Run(prepared, &out, stop, Options{}); err != nil || outcome.Leftovers.Any() {
		t.Fatal(outcome.Leftovers, err)
	}
	recording, err := results.Read(&out)
	if err != nil {
		t.Fatal(err)
	}
	counts := make([]results.Counts, len(p.Workloads))
	for _, cell := range recording.Cells {
		counts[cell.Workload].Add(cell.Counts)
	}
	return counts
}

func TestValkeyIsFilledWrittenAndRestored(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	server, err := servers.StartValkey(t.Context(), "--requirepass", "open-sesame")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	do := valkeyAt(t, server.Addr(), "open-sesame")
	const binary = "\xff\x00 \"PXAT"
	do("SET", "p:1", binary, "EX", "1000")
	do("SET", "p:2", "lasting")
	do("SET", "p:4", "the user's")
	expiry := do("PEXPIRETIME", "p:1")

	counts := driveValkeyWith(t, `
duration: 300ms
target: {url: "valkey://:open-sesame@`+server.Addr()+`", key: "p:${id}", fill: true, ttl: 100s, ttl_jitter: 100s, value_size: {min: 50, max: 60}}
keys: {count: 500}
workloads:
  - {name: all, type: scan, rate: 50000/s}
  - {name: change, type: write, top: 3, at: 100ms}
  - {name: bot, type: enumeration, rate: 100/s}
  - {name: loop, type: hot-key, key: "4", rate: max, connections: 100, for: 200ms}
`, func() {
		if size := do("DBSIZE"); size != "3" {
			t.Errorf("preflight left %s entries", size)
		}
	}, func() {
		if size := do("DBSIZE"); size != "499" {
			t.Errorf("the load ended with %s entries", size)
		}
		const ranges = `local ttls, sizes = {}, {}
for n = 5, 500 do ttls[#ttls+1] = redis.call('TTL', 'p:'..n); sizes[#sizes+1] = redis.call('STRLEN', 'p:'..n) end
local least, most = math.min(unpack(ttls)), math.max(unpack(ttls))
return {math.min(unpack(sizes)), math.max(unpack(sizes)), least > 50 and least < 110 and 1, most > 150 and most <= 200 and 1}`
		if got := do("EVAL", ranges, "0"); got != "[50 60 1 1]" {
			t.Errorf("least and greatest size, and whether the TTLs span their range: %s", got)
		}
	})
	if scan := counts[0]; scan.Sent != 500 || scan.HitField != 500 || scan.Hits < 3 || scan.Hits > 4 {
		t.Errorf("scan: %+v", scan)
	}
	if writes, loop := counts[1], counts[3]; writes.Sent != 3 || len(writes.Causes) > 0 || loop.Hits != loop.Due {
		t.Errorf("writes: %+v, loop: %+v", writes, loop)
	}
	for command, want := range map[string]string{
		"GET p:1": binary, "PEXPIRETIME p:1": expiry, "GET p:2": "lasting", "TTL p:2": "-1", "EXISTS p:3": "0",
		"GET p:4": "the user's", "TTL p:4": "-1", "DBSIZE": "3",
	} {
		if got := do(strings.Fields(command)...); got != want {
			t.Errorf("%s = %q, want %q", command, got, want)
		}
	}

	p, err := profile.Parse("p.yaml", []byte(`{duration: 1s, target: {url: "redis://:wrong-word@`+server.Addr()+`"}, keys: {count: 1}, workloads: [{name: r, type: zipf, rate: 1/s}]}`), profile.Options{})
	if err == nil {
		_, err = connect.Open(t.Context(), p, connect.Access{})
	}
	if text := fmt.Sprint(err); !strings.Contains(text, "password in target.url") || strings.Contains(text, "wrong-word") {
		t.Errorf("with a wrong password: %s", text)
	}
}

func TestValkeyCluster(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	cluster, err := servers.StartValkeyCluster(t.Context(), servers.ValkeyOptions{Shards: 3})
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	t.Run("filler is removed from every shard", func(t *testing.T) { testFillerInACluster(t, cluster) })
	t.Run("a slot that moves is no miss", func(t *testing.T) { testMovingSlots(t, cluster) })
	t.Run("shards fail alone", func(t *testing.T) { testFailingShards(t, cluster) })
}

// The key b is on the first of three shards, c on the second and a on the third.
func testFailingShards(t *testing.T, cluster *servers.ValkeyCluster) {
	keys := filepath.Join(t.TempDir(), "keys.txt")
	if err := os.WriteFile(keys, []byte("b\nc\na\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	second := valkeyAt(t, cluster.Addrs()[1], "")
	counts := driveValkey(t, `
duration: 600ms
target: {url: "`+cluster.URL()+`", timeout: 1s, max_in_flight: 3000}
keys: {file: "`+keys+`"}
workloads:
  - {name: healthy, type: hot-key, key: b, rate: 500/s}
  - {name: paused, type: hot-key, key: c, rate: 8000/s}
  - {name: dead, type: hot-key, key: a, rate: 200/s}
`, func() {
		second("CLIENT", "PAUSE", "60000", "ALL")
		if err := cluster.Kill(2); err != nil {
			t.Fatal(err)
		}
	})
	if healthy := counts[0]; healthy.Due == 0 || healthy.HitField != healthy.Due {
		t.Errorf("healthy: %+v", healthy)
	}
	if paused := counts[1]; paused.Timeouts == 0 || paused.Sent > 1500 || paused.Timeouts+paused.Dropped+paused.Lost != paused.Due {
		t.Errorf("paused: %+v", paused)
	}
	if dead := counts[2]; dead.Due == 0 || dead.Failed != dead.Due || dead.Causes["connection refused"] == 0 {
		t.Errorf("dead: %+v", dead)
	}
}

// The keys 3 and 7 begin on the first shard. The slot of 7 stays half moved.
func testMovingSlots(t *testing.T, cluster *servers.ValkeyCluster) {
	from, to := valkeyAt(t, cluster.Addrs()[0], ""), valkeyAt(t, cluster.Addrs()[1], "")
	host, port, _ := strings.Cut(cluster.Addrs()[1], ":")
	move := func(key string, finish bool) {
		slot, owner := fmt.Sprint(hashslot.Of(key)), to("CLUSTER", "MYID")
		replies := from("SET", key, "v") + to("CLUSTER", "SETSLOT", slot, "IMPORTING", from("CLUSTER", "MYID")) +
			from("CLUSTER", "SETSLOT", slot, "MIGRATING", owner) + from("MIGRATE", host, port, key, "0", "5000")
		if finish {
			replies += to("CLUSTER", "SETSLOT", slot, "NODE", owner) + from("CLUSTER", "SETSLOT", slot, "NODE", owner)
		}
		if strings.ReplaceAll(replies, "OK", "") != "" {
			t.Fatalf("moving %s: %s", key, replies)
		}
	}
	counts := driveValkey(t, `
duration: 300ms
target: {url: "`+cluster.URL()+`"}
keys: {count: 7}
workloads:
  - {name: open, type: hot-key, keys: ["7", "3"], rate: 2000/s}
  - {name: closed, type: hot-key, keys: ["7", "3"], rate: max, connections: 64}
  - {name: change, type: write, keys: ["7", "3"], at: 100ms}
`, func() {
		move("7", false)
		move("3", true)
	})
	if open, closed := counts[0], counts[1]; open.Hits == 0 || open.Hits != open.Due || closed.Hits != closed.Due {
		t.Errorf("open: %+v, closed: %+v", open, closed)
	}
	// Both keys were set after preflight, so restoring gives them that value again where they are now.
	if writes, left := counts[2], to("DBSIZE")+to("GET", "3"); writes.Sent != 2 || len(writes.Causes) > 0 || left != "2v" {
		t.Errorf("writes: %+v; the count of entries and the value of 3 are %s", writes, left)
	}
}

func TestValkeyReplayOverTLS(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	certificate, log := filepath.Join(t.TempDir(), "valkey.pem"), filepath.Join(t.TempDir(), "monitor.log")
	lines := "OK\n"
	for i, key := range []string{"p:{1}", "p:{2}", "other", "p:{1}"} {
		lines += fmt.Sprintf("1772373900.%d00000 [0 127.0.0.1:60866] \"get\" %q\n", i, key)
	}
	if err := os.WriteFile(log, []byte(lines), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := servers.WriteValkeyCertificate(certificate); err != nil {
		t.Fatal(err)
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	free.Close()
	_, port, _ := net.SplitHostPort(free.Addr().String())
	server, err := servers.StartValkey(t.Context(), "--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", certificate, "--tls-ca-cert-file", certificate)
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	counts := driveValkey(t, `
duration: 400ms
target: {url: "rediss://127.0.0.1:`+port+`", tls: {server_name: `+servers.ValkeyName+`, ca: "`+certificate+`", cert: "`+certificate+`"}, key: "p:{${id}}", fill: true, ttl: 1m}
workloads: [{name: log, type: replay, log: "`+log+`"}]
`, func() {})
	if replay := counts[0]; replay.Due != 3 || replay.HitField != 3 || replay.Hits != 1 {
		t.Errorf("%+v", replay)
	}
}

// A writer alternates between values that last and values that expire, each of which says which it is.
func TestAnEntrysSnapshotHasItsOwnExpiry(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	server, err := servers.StartValkey(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	p, err := profile.Parse("p.yaml", []byte(`{duration: 1s, target: {url: "`+server.URL()+`", key: "p:${id}"}, keys: {count: 1}, workloads: [{name: r, type: zipf, rate: 1/s}]}`), profile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	env, err := connect.Open(t.Context(), p, connect.Access{Say: func(string) {}})
	if err != nil {
		t.Fatal(err)
	}
	defer env.Close()
	do := valkeyAt(t, server.Addr(), "")
	do("SET", "p:1", "lasting")
	written := make(chan struct{})
	go func() {
		defer close(written)
		for n := range 200 {
			do("SET", "p:1", fmt.Sprint("brief", n), "EX", "1000")
			do("SET", "p:1", fmt.Sprint("lasting", n))
		}
	}()
	snapshot := func() string {
		return env.Target.(target.Cache).Snapshot(&target.Request{ID: []byte("1")}, &target.Reply{})
	}
	for writing := true; writing; {
		select {
		case <-written:
			writing = false
		default:
		}
		got := snapshot()
		if got != "" && strings.Contains(got, "brief") != strings.Contains(got, "PXAT") {
			t.Errorf("the entry was never %s", got)
		}
	}
	if got := snapshot(); got != `"lasting199"` {
		t.Errorf("at rest it is %q", got)
	}
}
