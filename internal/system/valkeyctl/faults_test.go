package valkeyctl

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/system/control"
)

const second = time.Second

func standalone(t *testing.T) (*drill, string) {
	slow.Skip(t)
	t.Parallel()
	server, err := servers.StartValkey(t.Context())
	keep(t, server, err)
	d := newDrill(t, server.URL(), "")
	d.grant("", server.Addr())
	return d, server.Addr()
}

func limit(memory, policy string) fault.Step {
	return newStep("limit-memory", 2*second, func(s *fault.Step) {
		s.Policy = policy
		if s.Memory.UnmarshalText([]byte(memory)) != nil {
			panic(memory)
		}
	})
}

func top(count int64) fault.Step { return newStep("expire", 0, func(s *fault.Step) { s.Top = count }) }

func matching(kind, pattern string) fault.Step {
	return newStep(kind, 0, func(s *fault.Step) { s.Pattern = pattern })
}

var (
	pauseStep    = newStep("pause-shard", 2*second, firstShard)
	failoverStep = newStep("failover", time.Minute, firstShard)
	shutDownStep = newStep("kill-shard", 10*second, func(s *fault.Step) { s.Shard, s.RestartsItself = new(fault.Shard(0)), true })
)

func TestPreflightNamesTheMissingGrant(t *testing.T) {
	d, address := standalone(t)
	state := d.fields([]string{address}, "run_id", "maxmemory", "db0")
	d.do(address, "SET", "product:1", "1")
	before := state()
	for part, s := range map[string]fault.Step{
		"+shutdown": shutDownStep, "+client|pause": pauseStep, "+config|set": limit("50%", ""), "+pexpiretime": top(1),
	} {
		d.wantRefused(s, "grant the user "+part)
	}
	d.do(address, "ACL", "SETUSER", "drill", "-scan", "+shutdown")
	d.wantRefused(flushStep, "grant the user +scan")
	d.wantRefused(shutDownStep, "grant the user +scan; or, if everything on these servers may go")
	d.config.Disposable = true
	d.wantRefused(flushStep, "grant the user +dbsize")
	d.config.Disposable = false
	d.wantRefused(failoverStep, "a standalone server cannot fail over")
	d.do(address, "ACL", "SETUSER", "drill", "+@all")
	d.wantRefused(top(1), "covers ~product:1")
	d.wantRefused(matching("flush", "product:*"), "covers ~product:*")
	d.do(address, "ACL", "SETUSER", "drill", "allkeys")
	for _, s := range []fault.Step{shutDownStep, pauseStep, limit("50%", ""), top(1), matching("flush", "product:*")} {
		_, err := fault.Prepare([]fault.Step{s}, d.system())
		check(t, err)
	}
	if state() != before {
		t.Errorf("preflight changed %s to %s", before, state())
	}
}

func TestExpireAndFlushByPattern(t *testing.T) {
	d, address := standalone(t)
	d.grant("`expire`", address)
	d.wantUnconfirmed(top(5), "none of the keys was cached")
	d.fill(address, 100, "EX", "600")
	d.wantUnconfirmed(idle(top(5)), "is still cached as before")
	d.wantClean(top(10), "entries removed: 10 (10 gone")
	d.wantClean(newStep("expire", 0, func(s *fault.Step) { s.Keys = []string{"1", "20", "20"} }), "entries removed: 1 ")
	d.wantClean(matching("expire", "product:3?"), "entries removed: 10 ")
	d.wantEntries(79, address)

	host, port, _ := net.SplitHostPort(address)
	refill := newStep("expire", 0, func(s *fault.Step) {
		s.Key, s.Run = "50", command.Line{"sh", "-c", `"$(command -v valkey-cli || command -v redis-cli)" -h $0 -p $1 SET "$CACHEDRILL_KEY" v EX 600`, host, port}
	})
	d.wantClean(refill, "0 gone and 1 refilled")

	d.grant("`flush`", address)
	d.do(address, "SET", "session:1", "1")
	d.fill(address, 3000)
	d.wantUnconfirmed(idle(matching("flush", "product:*")), "have no TTL")
	d.wantClean(matching("flush", "product:*"), "entries removed: 3,000 (1,000 gone")
	d.wantEntries(0, address)
	if d.do(address, "GET", "session:1").IsNil() {
		t.Error("the flush took a key that does not match")
	}
	d.fill(address, 1)
	d.wantClean(flushStep, "entries removed: 1 ")
	d.fill(address, 1)
	d.config.Disposable = true
	d.grant("`flush` of a disposable cache", address)
	d.wantClean(flushStep, "shard 0 emptied")
}

func TestLimitMemory(t *testing.T) {
	d, address := standalone(t)
	d.do(address, "CONFIG", "SET", "maxmemory", "1gb", "maxmemory-policy", "volatile-ttl")
	d.fill(address, 8000)
	d.wantUnconfirmed(idle(limit("50%", "")), "no lower than before")
	d.grant("`limit-memory`", address)
	d.wantRefused(limit("2GiB", ""), "already limited to 1gb")
	d.wantUnconfirmed(limit("500mb", ""), "neither evicts nor refuses")
	d.wantClean(limit("2mb", "noeviction"), "entries evicted: 0, writes refused: 1")
	d.wantEntries(8000, address)
	d.undoElsewhere(limit("50%", "allkeys-lru"), d.fields([]string{address}, "maxmemory", "maxmemory_policy"))
	if left, _ := d.do(address, "DBSIZE").AsInt64(); left >= 8000 {
		t.Errorf("%d entries are left", left)
	}
}

func TestPause(t *testing.T) {
	d, address := standalone(t)
	d.wantUnconfirmed(idle(pauseStep), "still answers reads")
	d.grant("`pause-shard`", address)
	d.wantClean(pauseStep, "holding reads")

	// Clients that are waiting go on waiting, across many renewals.
	c := d.open()
	check(t, c.Pause(0))
	const clients = 20
	answered := make(chan error, clients)
	for range clients {
		conn, err := net.Dial("tcp", address)
		keep(t, conn, err)
		go func() {
			fmt.Fprint(conn, "GET a\r\n")
			_, err := conn.Read(make([]byte, 1))
			answered <- err
		}()
	}
	time.Sleep(second)
	atOnce := len(answered)
	time.Sleep(2 * second)
	if atOnce == clients || len(answered) > atOnce {
		t.Errorf("%d reads got through at once, and %d in all", atOnce, len(answered))
	}
	fresh := d.open()
	// This is all that the server sees of a killed process.
	check(t, c.lastPause(0).conn.Close())
	for range clients {
		check(t, <-answered)
	}
	check(t, fresh.Plant(0, "m"))
	eventually(t, func() error {
		if c.PauseBroke(0) == nil {
			return errors.New("the end of the pause went unnoticed")
		}
		return nil
	})
}

func TestKillSupervisedServer(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	// The user must outlive a restart.
	user := append(manual(t, `ACL SETUSER (drill .*)`), manual(t, "`kill-shard` \\| `(\\+[^`]*)`")...)
	server, err := servers.StartSupervisedValkey(t.Context(), append([]string{"--user"}, user...)...)
	keep(t, server, err)
	d := newDrill(t, server.URL(), "")
	d.wantClean(shutDownStep, "came back empty")

	byCommand := newStep("kill-shard", second, func(s *fault.Step) { s.Shard, s.Run, s.Undo = new(fault.Shard(0)), server.Kill, server.Start })
	d.wantUnconfirmed(idle(byCommand), "has not restarted")
	d.do(server.Addr(), "MSET", "a", "1", "b", "2")
	d.do(server.Addr(), "SAVE")
	d.wantClean(byCommand, "failing reads; came back with older data from disk")

	d.run(byCommand, func(undo fault.Undo) {
		system := d.system() // while the only server is dead
		check(t, errors.Join(undo.Apply(system), undo.Apply(system)))
		eventually(t, func() error { return system.Cache.Plant(0, "m") })
	})
}

func TestClusterWithReplicasOverTLS(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	pem := certificate(t)
	cluster, err := servers.StartValkeyCluster(t.Context(), servers.ValkeyOptions{Shards: 3, Replicas: 1, Certificate: pem})
	keep(t, cluster, err)
	d, all := newDrill(t, cluster.URL(), pem), cluster.Addrs()
	d.grant("", all...)
	_, err = Open(driver.CacheConfig{URL: d.config.URL})
	wantError(t, err, "cache.tls")
	d.fill(all[0], 9000, "EX", "600")
	for shard := range 3 {
		eventually(t, func() error { _, err := d.open().Leader(shard); return err })
	}
	watching := d.open()

	d.wantRefused(failoverStep, "grant the user +cluster|failover")
	d.wantUnconfirmed(idle(newStep("failover", second, firstShard)), "is still the primary")
	d.grant("`failover` in a cluster", all...)
	d.undoElsewhere(failoverStep, d.fields(all[:1], "role"))
	eventually(t, func() error { _, err := d.open().Leader(0); return err })
	d.wantClean(newStep("failover", 2*second, firstShard), all[3]+" took over from "+all[0])

	d.grant("`expire`", all...)
	d.wantClean(top(3000), "entries removed: 3,000 (3,000 gone")
	d.grant("`flush`", all...)
	d.wantClean(matching("flush", "product:8???"), "entries removed: 1,000 ")
	d.wantEntries(5000, all[:3]...)
	d.grant("`pause-shard`", all...)
	d.wantClean(pauseStep, "holding reads")
	d.grant("`limit-memory`", all...)
	d.undoElsewhere(limit("80%", "allkeys-random"), d.fields(all, "maxmemory", "maxmemory_policy"))

	// The URL's own node dies, and its replica takes over.
	check(t, watching.refresh(all[0]))
	check(t, cluster.Kill(0))
	eventually(t, func() error { return watching.Plant(0, "m") })
	infos, err := watching.Stats()
	wantError(t, err, all[0])
	if len(infos) != 5 || infos[all[3]]["role"] != "master" {
		t.Errorf("got %d nodes, and the role %q", len(infos), infos[all[3]]["role"])
	}
	check(t, d.open().Limit(control.MemoryLimit{Address: all[1], Policy: "noeviction"}))
}

func TestKilledPrimaryIsReplaced(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	cluster, err := servers.StartValkeyCluster(t.Context(), servers.ValkeyOptions{Shards: 3, Replicas: 1})
	keep(t, cluster, err)
	d := newDrill(t, cluster.URL(), "")
	d.config.URL = cluster.URL()
	eventually(t, func() error { _, err := d.open().Leader(0); return err })
	watching, restarted := d.open(), make(chan error, 1)
	go func() {
		for deadline := time.Now().Add(25 * second); time.Now().Before(deadline); time.Sleep(second / 10) {
			if node, err := watching.Primary(0); err == nil && node.Address != cluster.Addrs()[0] {
				break
			}
		}
		restarted <- cluster.Restart(0)
	}()
	d.wantClean(shutDownStep, cluster.Addrs()[3]+" took over with its data")
	check(t, <-restarted)
}

func TestSentinel(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	for replicas, secure := range map[int]bool{1: true, 2: false} {
		t.Run(fmt.Sprint(replicas, " replicas"), func(t *testing.T) {
			t.Parallel()
			options := servers.ValkeyOptions{Replicas: replicas}
			if secure {
				options.Certificate = certificate(t)
			}
			sentinel, err := servers.StartSentinel(t.Context(), options)
			keep(t, sentinel, err)
			d, all := newDrill(t, sentinel.URL, options.Certificate), sentinel.Servers
			d.do(sentinel.Addr, append(manual(t, `(ACL SETUSER watcher .*)`), "resetpass", ">s3cret2")...)
			d.do(all[0], "CONFIG", "SET", "replica-priority", "150")
			d.grant("", all...)
			_, err = Open(driver.CacheConfig{URL: sentinel.URL, TLS: d.config.TLS})
			wantError(t, err, "this is a Sentinel")
			for part, config := range map[string]driver.Sentinel{
				"watches no primary":         {Primary: "other"},
				"password in cache.sentinel": {Primary: servers.SentinelPrimary, User: "watcher", Password: "s3cret"},
			} {
				_, err = Open(driver.CacheConfig{URL: d.config.URL, TLS: d.config.TLS, Sentinel: &config})
				wantError(t, err, part)
			}

			// The URL's Sentinel is dead, and the other one answers.
			dead, err := servers.StartValkey(t.Context())
			check(t, err)
			check(t, dead.Close())
			d.config.URL = strings.Replace(d.config.URL, sentinel.Addr, dead.Addr(), 1)
			d.config.Sentinel = &driver.Sentinel{Primary: servers.SentinelPrimary, User: "watcher", Password: "s3cret2", Others: []string{sentinel.Addr}}
			if infos, err := d.open().Stats(); err != nil || len(infos) != len(all) {
				t.Errorf("got %d nodes, %v", len(infos), err)
			}
			d.wantRefused(failoverStep, "grant the user +config|get")
			d.grant("`failover` under Sentinel", all...)
			roles := d.fields(all, "role")
			d.undoElsewhere(failoverStep, func() string {
				priority, _ := d.do(all[0], "CONFIG", "GET", "replica-priority").AsStrMap()
				return fmt.Sprint(roles(), priority)
			})
		})
	}
}

func TestConfigIsChecked(t *testing.T) {
	d := driver.CacheConfig{URL: "redis://a", Sentinel: &driver.Sentinel{Primary: "p", Others: []string{"b:1"}}}
	if hosts, err := (Driver{}).Hosts(d); err != nil || strings.Join(hosts, " ") != "a b" {
		t.Errorf("got %v, %v", hosts, err)
	}
	d.Sentinel.Others[0] = "s3cret@b:1"
	wantError(t, Driver{}.Check(d), "sentinel.others.0: ")
	wantError(t, Driver{}.Check(driver.CacheConfig{URL: "redis://a", TLS: newDrill(t, "", certificate(t)).config.TLS}), "start it with rediss://")
}
