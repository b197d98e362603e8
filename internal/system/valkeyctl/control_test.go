package valkeyctl

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/valkey-io/valkey-go"
	"pgregory.net/rapid"

	"github.com/cachedrill/cachedrill/internal/base/hashslot"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

var _ interface {
	control.Cache
	control.CachePauser
	control.CacheKeys
	control.CacheFailover
	control.CacheLimiter
	control.CacheIdentities
	control.CacheCensus
	control.CacheWatched
} = (*Control)(nil)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func keep(t *testing.T, opened io.Closer, err error) {
	t.Helper()
	check(t, err)
	t.Cleanup(func() { opened.Close() })
}

func open(t *testing.T, url string) *Control {
	t.Helper()
	c, err := Open(driver.CacheConfig{URL: url})
	keep(t, c, err)
	return c
}

// direct sends commands to one node, past the code under test.
func direct(t *testing.T, address string, database int) func(words ...string) valkey.ValkeyResult {
	client, err := valkey.NewClient(valkey.ClientOption{InitAddress: []string{address}, SelectDB: database, ForceSingleClient: true, DisableCache: true})
	check(t, err)
	t.Cleanup(client.Close)
	return func(words ...string) valkey.ValkeyResult {
		return client.Do(t.Context(), client.B().Arbitrary(words...).Build())
	}
}

func wantEntries(t *testing.T, c *Control, shard int, want int64) {
	t.Helper()
	if got, err := c.Entries(shard); err != nil || got != want {
		t.Errorf("shard %d has %d entries, %v; want %d", shard, got, err, want)
	}
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "s3cr") {
		t.Errorf("got %v, want %q and no password", err, part)
	}
}

func TestURLs(t *testing.T) {
	for url, want := range map[string]server{
		"redis://cache.example":             {host: "cache.example", port: "6379"},
		"rediss://me:p%40ss@[::1]:7000/3":   {host: "::1", port: "7000", user: "me", password: "p@ss", database: 3, databaseGiven: true, tls: true},
		"valkey://token@cache.example:1/\n": {host: "cache.example", port: "1", password: "token"},
	} {
		got, err := parseURL(url)
		hosts, _ := Driver{}.Hosts(driver.CacheConfig{URL: url})
		if err != nil || got != want || !slices.Equal(hosts, []string{want.host}) {
			t.Errorf("%q: got %+v, %v, %v", url, got, hosts, err)
		}
	}
	for _, url := range []string{
		"", "cache:6379", "http://:s3cret@h", "redis://:s3cret@", "redis://u:s3cr/et@h", "redis://u:12/s3cret@h", "redis://u:12#s3cret@h",
		"redis://:s3cr%t@h", "redis://h:99999", "redis://h/-1", "redis://a,b", "redis://h?password=s3cret",
	} {
		_, err := Driver{}.Hosts(driver.CacheConfig{URL: url})
		wantError(t, err, "url: ")
	}
}

func TestEverySlotHasATag(t *testing.T) {
	tagged := map[int]bool{}
	for n := range 110_000 {
		tagged[hashslot.Of(fmt.Sprint(n))] = true
	}
	if len(tagged) != hashslot.Count {
		t.Errorf("only %d slots have one", len(tagged))
	}
}

func TestStandaloneTouchesOnlyItsDatabase(t *testing.T) {
	slow.Skip(t)
	server, err := servers.StartValkey(t.Context())
	keep(t, server, err)
	ours, theirs := direct(t, server.Addr(), 2), direct(t, server.Addr(), 0)
	check(t, ours("SET", "a", "1").Error())
	check(t, theirs("SET", "a", "1").Error())

	c := open(t, server.URL()+"/2")
	check(t, c.CanFlush(0))
	check(t, c.CanFlush(0))
	wantEntries(t, c, 0, 1)
	check(t, c.Flush(0))
	wantEntries(t, c, 0, 0)
	check(t, theirs("GET", "a").Error())
	wantError(t, c.Flush(1), "there is no shard 1")

	check(t, c.Plant(0, "m"))
	other := open(t, server.URL()+"/2")
	if there, err := other.Planted(0, "m"); there || err != nil {
		t.Errorf("another run saw the marker: %v, %v", there, err)
	}
	wantEntries(t, other, 0, 1)
	check(t, c.Close())
	wantEntries(t, other, 0, 0)
}

func TestPrivileges(t *testing.T) {
	slow.Skip(t)
	server, err := servers.StartValkey(t.Context())
	keep(t, server, err)
	admin := direct(t, server.Addr(), 0)
	as := func(user, rules string) *Control {
		check(t, admin(strings.Fields("ACL SETUSER "+user+" on >s3cret "+rules)...).Error())
		return open(t, "redis://"+user+":s3cret@"+server.Addr())
	}
	check(t, admin("SET", "a", "1").Error())
	for i, rules := range []string{"~* +@all -flushdb", "~* +@all -multi", "~* +@all -discard", "~product:* +@all"} {
		c := as(fmt.Sprint("user", i), rules)
		wantError(t, c.CanFlush(0), "grant the user")
		check(t, admin("GET", "a").Error())
	}

	_, err = Open(driver.CacheConfig{URL: "redis://user0:s3cret-wrong@" + server.Addr()})
	wantError(t, err, "check the user and password")
}

func TestUnusableServers(t *testing.T) {
	slow.Skip(t)
	server, err := servers.StartValkey(t.Context(), "--requirepass", "s3cret", "--rename-command", "FLUSHDB", "")
	keep(t, server, err)
	_, err = Open(driver.CacheConfig{URL: server.URL()})
	wantError(t, err, "check the user and password")
	wantError(t, open(t, "redis://:s3cret@"+server.Addr()).CanFlush(0), "disabled or renamed")
	check(t, server.Close())
	_, err = open(t, "redis://:s3cret@"+server.Addr()).Shards()
	wantError(t, err, "refused")
}

func TestCluster(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	cluster, err := servers.StartValkeyCluster(t.Context(), servers.ValkeyOptions{Shards: 4})
	keep(t, cluster, err)
	addrs := cluster.Addrs()
	c, node := open(t, "valkey://"+addrs[2]), direct(t, addrs[0], 0)
	if shards, _ := c.Shards(); shards != 4 {
		t.Fatalf("got %d shards", shards)
	}
	rapid.Check(t, func(t *rapid.T) {
		key := rapid.StringOf(rapid.RuneFrom([]rune("{}ak7é"))).Draw(t, "key")
		slot, err := node("CLUSTER", "KEYSLOT", key).AsInt64()
		if shard, _ := c.ShardOf(key); err != nil || hashslot.Of(key) != int(slot) || shard != int(slot)/4096 {
			t.Fatalf("slot %d on shard %d; the server says slot %d, %v", hashslot.Of(key), shard, slot, err)
		}
	})
	for shard, address := range addrs {
		check(t, c.Plant(shard, "m"))
		check(t, c.CanFlush(shard))
		if entries, _ := direct(t, address, 0)("DBSIZE").AsInt64(); entries != 1 {
			t.Errorf("shard %d has %d entries, want its marker", shard, entries)
		}
	}

}

// memtier 40: a slot that moves during the run is neither a miss nor an error.
func TestMovingSlots(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	cluster, err := servers.StartValkeyCluster(t.Context(), servers.ValkeyOptions{Shards: 2})
	keep(t, cluster, err)
	addrs := cluster.Addrs()
	c, from, to := open(t, cluster.URL()), direct(t, addrs[0], 0), direct(t, addrs[1], 0)
	fromID, _ := from("CLUSTER", "MYID").ToString()
	toID, _ := to("CLUSTER", "MYID").ToString()
	host, port, _ := net.SplitHostPort(addrs[1])
	names := []string{"midway", "after", "flushed"}
	for _, name := range names {
		check(t, c.Plant(0, name))
	}
	entry := []string{"{" + slotTags()[0] + "}entry"}
	check(t, from("SET", entry[0], "1").Error())
	wantFound := func(name string) {
		t.Helper()
		if there, err := c.Planted(0, name); !there || err != nil {
			t.Errorf("%s: marker there %v, %v", name, there, err)
		}
		if ends, _, err := c.Expiries(entry); err != nil || ends[0] == 0 {
			t.Errorf("%s: the entry ends at %v, %v", name, ends, err)
		}
		check(t, c.Plant(0, name+"-new"))
	}

	// Slot 0 has the markers. Once it is shard 1's, the order of lowest slots is reversed.
	check(t, to("CLUSTER", "SETSLOT", "0", "IMPORTING", fromID).Error())
	check(t, from("CLUSTER", "SETSLOT", "0", "MIGRATING", toID).Error())
	keys, err := from("CLUSTER", "GETKEYSINSLOT", "0", "100").AsStrSlice()
	check(t, err)
	check(t, from(append([]string{"MIGRATE", host, port, "", "0", "5000", "KEYS"}, keys...)...).Error())
	wantFound("midway")
	check(t, to("CLUSTER", "SETSLOT", "0", "NODE", toID).Error())
	check(t, from("CLUSTER", "SETSLOT", "0", "NODE", toID).Error())
	wantFound("after")
	if node, err := c.Primary(0); err != nil || node.Address != addrs[0] {
		t.Errorf("shard 0 is now %s, %v", node.Address, err)
	}
	check(t, c.Flush(0))
	for _, name := range names {
		if there, err := c.Planted(0, name); there || err != nil {
			t.Errorf("%s: after a flush, marker there %v, %v", name, there, err)
		}
	}
	wantEntries(t, c, 1, 1)
}
