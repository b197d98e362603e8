package engine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/hashslot"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

func TestOnlyThisRunsFillerIsRemoved(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	server, err := servers.StartValkey(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	do := valkeyAt(t, server.Addr(), "")
	do("SELECT", "2")
	const otherRuns = "filler-OTHERRUN2___"
	do("SET", "p[*]:1", "there before")
	do("SET", "p[*]:2", otherRuns)
	do("HSET", "p[*]:hash", "field", "value")

	// The values are too small for the mark, and the key has signs that mean something to SCAN.
	text := `
duration: 200ms
target: {url: "` + server.URL() + `/2", key: "p[*]:${id}", fill: true, ttl: 1h, value_size: 1}
keys: {count: 2500}
workloads: [{name: all, type: scan, rate: 25000/s}]
`
	driveValkeyWith(t, text, func() {}, func() {
		if size := do("DBSIZE"); size != "2501" {
			t.Errorf("the load ended with %s entries", size)
		}
		do("SET", "p[*]:3", "stored since")
	})
	for command, want := range map[string]string{"GET p[*]:1": "there before", "GET p[*]:2": otherRuns, "GET p[*]:3": "stored since", "DBSIZE": "4"} {
		if got := do(strings.Fields(command)...); got != want {
			t.Errorf("%s = %q, want %q", command, got, want)
		}
	}

	testFillerOnAnotherServer(t, text)

	otherCache := "cache.url=" + strings.Replace(server.URL(), "127.0.0.1", "localhost", 1) + "/2"
	do("CONFIG", "SET", "maxmemory", "100mb")
	for policy, refused := range map[string]bool{"allkeys-lru": true, "noeviction": false} {
		do("CONFIG", "SET", "maxmemory-policy", policy)
		if err := preflightValkey(t, text, otherCache); (err != nil) != refused || refused && !strings.Contains(err.Error(), "on a server that evicts") {
			t.Errorf("under %s, with another cache.url: %v", policy, err)
		}
	}
	do("CONFIG", "SET", "maxmemory", "0")

	for i, denied := range []string{"-scan", "-getrange", "-eval", "-del"} {
		user := fmt.Sprint("user", i)
		do("ACL", "SETUSER", user, "on", ">open-sesame", "~*", "+@all", denied)
		url := "target.url=redis://" + user + ":open-sesame@" + server.Addr()
		if err := preflightValkey(t, text, url); !strings.Contains(fmt.Sprint(err), "target.fill: the filler could not be removed") {
			t.Errorf("with %s: %v", denied, err)
		}
		if err := preflightValkey(t, text, url, "target.fill=false"); err != nil {
			t.Errorf("with %s and no fills: %v", denied, err)
		}
	}
}

// A server that has no filler is no sign of its removal, unless it is the one that was filled or has started since.
func testFillerOnAnotherServer(t *testing.T, text string) {
	p, err := profile.Parse("p.yaml", []byte(text), profile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	env, err := connect.Open(t.Context(), p, connect.Access{})
	if err != nil {
		t.Fatal(err)
	}
	defer env.Close()
	prepared, err := preflight.Prepare(p, env, run.NewStop(env.Clock))
	if err != nil {
		t.Fatal(err)
	}
	beforeItsStart, afterItsStart, another := time.Now().Add(-time.Hour), time.Now().Add(time.Hour), "another"
	for name, c := range map[string]struct {
		servers string
		seen    time.Time
		removed bool
	}{"the same": {prepared.Filled.Servers, afterItsStart, true}, "restarted": {another, beforeItsStart, true}, "another": {another, afterItsStart, false}} {
		filler := prepared.Filled
		filler.Servers, filler.Seen = c.servers, c.seen
		if err := env.System.Filler.RemoveFiller(filler); (err == nil) != c.removed || c.servers == "" {
			t.Errorf("%s server, known by %q: %v", name, c.servers, err)
		}
	}
}

func preflightValkey(t *testing.T, text string, set ...string) error {
	p, err := profile.Parse("p.yaml", []byte(text), profile.Options{Set: set})
	if err != nil {
		t.Fatal(err)
	}
	env, err := connect.Open(t.Context(), p, connect.Access{})
	if err != nil {
		t.Fatal(err)
	}
	defer env.Close()
	_, err = preflight.Prepare(p, env, run.NewStop(env.Clock))
	return err
}

// The key b is on the first of three shards.
func testFillerInACluster(t *testing.T, cluster *servers.ValkeyCluster) {
	var nodes []func(...string) string
	for _, address := range cluster.Addrs() {
		nodes = append(nodes, valkeyAt(t, address, ""))
	}
	sizes := func() (all []string) {
		for _, do := range nodes {
			all = append(all, do("DBSIZE"))
		}
		return all
	}
	from, to := nodes[0], nodes[1]
	var moving, slot string
	driveValkeyWith(t, `
duration: 200ms
target: {url: "`+cluster.URL()+`", key: "p:${id}", fill: true, ttl: 1h}
keys: {count: 300}
workloads: [{name: all, type: scan, rate: 3000/s}]
`, func() { from("SET", "b", "the application's") }, func() {
		if all := sizes(); slices.Contains(all, "0") {
			t.Errorf("the shards hold %v entries", all)
		}
		// One entry is caught halfway to another shard.
		moving = strings.Fields(strings.Trim(from("KEYS", "p:*"), "[]"))[0]
		slot = fmt.Sprint(hashslot.Of(moving))
		host, port, _ := strings.Cut(cluster.Addrs()[1], ":")
		replies := to("CLUSTER", "SETSLOT", slot, "IMPORTING", from("CLUSTER", "MYID")) +
			from("CLUSTER", "SETSLOT", slot, "MIGRATING", to("CLUSTER", "MYID")) + from("MIGRATE", host, port, moving, "0", "5000")
		if replies != "OKOKOK" {
			t.Errorf("moving %s: %s", moving, replies)
		}
	})
	if all := sizes(); !slices.Equal(all, []string{"1", "0", "0"}) || from("GETDEL", "b") != "the application's" {
		t.Errorf("the shards are left with %v entries", all)
	}
	to("CLUSTER", "SETSLOT", slot, "STABLE")
	from("CLUSTER", "SETSLOT", slot, "STABLE")
}
