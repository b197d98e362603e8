package valkeyctl

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/results"
)

// session is a key whose name is a secret. wantError fails on any message that shows it.
const session = ":1:django.contrib.sessions.caches3cret0123456789abcdefghijklmnop"

var flushStep = newStep("flush", 0, func(*fault.Step) {})

// shared is a standalone server, on which the user has every privilege.
func shared(t *testing.T) (*drill, string) {
	d, address := standalone(t)
	d.do(address, "ACL", "SETUSER", "drill", "+@all", "allkeys")
	return d, address
}

func (d *drill) prepare(system control.System, s fault.Step) *fault.Plan {
	d.Helper()
	plan, err := fault.Prepare([]fault.Step{s}, system)
	check(d.T, err)
	return plan
}

// carryOut runs a plan of one step to its end.
func carryOut(plan *fault.Plan) (last results.Step) {
	c := clock.NewReal()
	plan.Run(c, time.Minute, c.NewEvent(), func(state results.Step) { last = state })
	return last
}

func wantNotInjected(t *testing.T, got results.Step, problem string) {
	t.Helper()
	if got.Confirmed || !strings.Contains(got.Problem, problem) || strings.Contains(got.Problem, "s3cr") {
		t.Errorf("got %+v, want it unconfirmed with %q", got, problem)
	}
}

func wantKeys(t *testing.T, address string, database int, want ...string) {
	t.Helper()
	got, err := direct(t, address, database)("KEYS", "*").AsStrSlice()
	check(t, err)
	got = slices.DeleteFunc(got, func(key string) bool { return strings.HasPrefix(key, markerPrefix) })
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("database %d of %s has %q, want %q", database, address, got, want)
	}
}

func TestFlushSparesWhatIsNotTheCache(t *testing.T) {
	d, address := shared(t)
	// As a glob, the prefix would match shop1:7 and not itself.
	d.config.Key = "shop[1]:${id}:page"
	others := []string{session, "shop1:7:page", "shop[1]:7:cart"}
	for _, key := range append(others, "shop[1]:7:page", "shop[1]:8:page") {
		d.do(address, "SET", key, "1", "EX", "600")
	}
	d.do(address, "RPUSH", "rq:queue:default", "job")
	check(t, direct(t, address, 1)("SET", "shop[1]:7:page", "1").Error())

	scope := d.prepare(d.system(), flushStep).Scope(0)
	runID := strings.TrimSpace(strings.TrimPrefix(d.fields([]string{address}, "run_id")(), "run_id:"))
	if got, want := fmt.Sprint(scope), fmt.Sprintf("{[%s (run_id %s)] [shop[1]:7:page shop[1]:8:page]}", address, runID); got != want {
		t.Errorf("the scope is %s, want %s", got, want)
	}
	d.wantClean(flushStep, "entries removed: 2 (2 gone")
	wantKeys(t, address, 0, append(others, "rq:queue:default")...)
	wantKeys(t, address, 1, "shop[1]:7:page")

	for _, key := range []string{"", "${id}", "${id}:page", ":1:${id}"} {
		d.config.Key = key
		d.wantRefused(flushStep, "nothing tells them from other keys. Found on shard 0: * (1 in database 0), :1:django.contrib.sessions.* (1 in database 0), rq:queue:* (1 ")
		d.wantRefused(flushStep, "add disposable: true to cache")
	}
	d.config.Key, d.config.Disposable = "", true
	d.wantRefused(flushStep, "database 1 holds keys too")
	d.config.URL += "/0"
	if keys := fmt.Sprint(d.prepare(d.system(), flushStep).Scope(0).Keys); !strings.Contains(keys, "rq:queue:* (1 in database 0)") || strings.Contains(keys, "s3cr") {
		t.Errorf("check would show %s", keys)
	}
	d.wantClean(flushStep, "shard 0 emptied")
	wantKeys(t, address, 0)
	wantKeys(t, address, 1, "shop[1]:7:page")
}

func TestFlushOfTheWrongDatabase(t *testing.T) {
	d, address := shared(t)
	url := d.config.URL
	d.do(address, "SET", session, "1")
	for _, d.config.Disposable = range []bool{false, true} {
		check(t, direct(t, address, 1)("SET", "product:1", "1", "EX", "600").Error())
		d.config.URL = url
		d.wantRefused(flushStep, "are in database 1, and cache.url has no number")
		d.wantRefused(top(1), "end it with /1")
		if !d.config.Disposable {
			d.wantRefused(shutDownStep, "end it with /1")
		}
		d.config.URL = url + "/0"
		d.wantUnconfirmed(flushStep, "the database number in cache.url")
		wantKeys(t, address, 1, "product:1")

		d.config.URL = url + "/1"
		d.wantClean(flushStep, "")
		wantKeys(t, address, 0, session)
		wantKeys(t, address, 1)
	}

	// The user's own command does run, but shows nothing about the cache.
	d.config.URL = url + "/0"
	byCommand := flushStep
	byCommand.Run = []string{"sh", "-c", `"$(command -v valkey-cli || command -v redis-cli)" -h $CACHEDRILL_HOST -p $CACHEDRILL_PORT FLUSHDB`}
	d.wantUnconfirmed(byCommand, "none of the workload's entries")
	d.fill(address, 1)
	d.wantClean(byCommand, "shard 0 emptied")
}

func TestKillOnASharedServer(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	server, err := servers.StartSupervisedValkey(t.Context())
	keep(t, server, err)
	d, address := newDrill(t, server.URL(), ""), server.Addr()
	d.config.URL = server.URL()
	d.fill(address, 3)
	check(t, direct(t, address, 3)("RPUSH", "rq:queue:default", "job").Error())
	d.wantRefused(shutDownStep, "kill-shard could lose keys that are not under cache.key. Found on shard 0: rq:queue:* (1 in database 3); ")
	d.prepare(d.system(), idle(newStep("kill-shard", second, firstShard)))

	// The queue is empty at preflight, and not by the time of the fault.
	check(t, direct(t, address, 3)("DEL", "rq:queue:default").Error())
	soon := shutDownStep
	soon.At = second
	for _, delay := range []time.Duration{0, second / 4} {
		plan := d.prepare(d.system(), soon)
		queue, pushed := direct(t, address, 3), make(chan error)
		time.AfterFunc(delay, func() { pushed <- queue("RPUSH", "rq:queue:default", "job").Error() })
		wantNotInjected(t, carryOut(plan), "rq:queue:* (1 in database 3)")
		check(t, <-pushed)
		wantKeys(t, address, 3, "rq:queue:default")
		check(t, queue("DEL", "rq:queue:default").Error())
	}
	d.wantClean(shutDownStep, "came back empty")

	d.do(address, "SET", session, "1")
	d.config.Disposable = true
	d.wantClean(shutDownStep, "came back empty")
}

func TestLimitMemoryOnASharedServer(t *testing.T) {
	d, address := shared(t)
	brief := func(policy string) fault.Step {
		s := limit("1mb", policy)
		s.For = new(second)
		return s
	}
	d.fill(address, 2000, "EX", "600")
	d.do(address, "RPUSH", "rq:queue:default", "job")
	check(t, direct(t, address, 1)("SET", session, "1").Error())
	d.wantRefused(brief("allkeys-lru"), "rq:queue:* (1 in database 0), :1:django.contrib.sessions.* (1 in database 1)")
	d.do(address, "CONFIG", "SET", "maxmemory-policy", "allkeys-lfu")
	d.wantRefused(brief(""), "could lose keys")

	// Keys without a TTL are safe from a volatile policy, and all keys from noeviction.
	d.wantClean(brief("volatile-lru"), "entries evicted: ")
	d.do(address, "EXPIRE", "rq:queue:default", "600")
	d.wantRefused(brief("volatile-lru"), "Found on shard 0: rq:queue:* (1 in database 0); ")
	check(t, direct(t, address, 1)("EXPIRE", session, "600").Error())
	d.wantRefused(brief("volatile-lru"), "sessions.* (1 in database 1)")
	d.prepare(d.system(), brief("noeviction"))
	wantKeys(t, address, 1, session)
	if jobs, _ := d.do(address, "LLEN", "rq:queue:default").AsInt64(); jobs != 1 {
		t.Errorf("%d jobs are left", jobs)
	}
}

func TestCensusIsBounded(t *testing.T) {
	d, address := shared(t)
	d.fill(address, 3*batchSize)
	for limit, want := range map[time.Duration]bool{0: false, time.Minute: true} {
		census, err := d.open().Census([]int{0}, control.LosesEverything, "product:*", nil, limit)
		if err != nil || census.Complete != want || len(census.Others) > 0 {
			t.Errorf("within %s: got %+v, %v", limit, census, err)
		}
	}
	system := d.system()
	system.Cache = hurried{d.open()}
	_, err := fault.Prepare([]fault.Step{shutDownStep}, system)
	wantError(t, err, "too many keys on shard 0 to see")
}

// hurried is a cache that is too large for any census.
type hurried struct{ *Control }

func (h hurried) Census(shards []int, loss control.Loss, pattern string, isEntry func(string) bool, _ time.Duration) (control.Census, error) {
	return h.Control.Census(shards, loss, pattern, isEntry, 0)
}

func TestUnderSentinelNothingIsLostOrLeftPromoted(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	sentinel, err := servers.StartSentinel(t.Context(), servers.ValkeyOptions{Replicas: 1})
	keep(t, sentinel, err)
	d, all := newDrill(t, sentinel.URL, ""), sentinel.Servers
	d.config.URL, d.config.Sentinel = sentinel.URL, &driver.Sentinel{Primary: servers.SentinelPrimary}

	d.prepare(d.system(), failoverStep)
	d.do(all[1], "CONFIG", "SET", "replica-read-only", "no")
	d.do(all[1], "SET", "report:today", "1")
	d.wantRefused(failoverStep, "report:* (1 in database 0)")
	d.wantRefused(shutDownStep, "report:* (1 in database 0)")

	d.do(sentinel.Addr, "SENTINEL", "SET", servers.SentinelPrimary, "down-after-milliseconds", "4000")
	d.wantRefused(newStep("pause-shard", 5*second, firstShard), "0.for: a primary that is silent for 4s is replaced by Sentinel, and ending the pause would not undo that; set `for` to 3s or less")
	toTheEnd := newStep("pause-shard", 0, firstShard)
	d.wantRefused(toTheEnd, "silent for 4s")
	short := d.system()
	short.RunLength = 3 * second
	d.prepare(short, toTheEnd)
	roles := d.fields(all, "role")
	before := roles()
	d.wantClean(pauseStep, "holding reads")
	if roles() != before {
		t.Errorf("the roles went from %s to %s", before, roles())
	}

	// The URL names the primary itself, so nothing says how patient its Sentinels are.
	d.config = driver.CacheConfig{URL: "redis://" + all[0]}
	eventually(t, func() error {
		if _, err := d.open().DownAfter(0); err == nil {
			return fmt.Errorf("no Sentinel has subscribed to %s", all[0])
		}
		return nil
	})
	d.wantRefused(pauseStep, "a Sentinel watches "+all[0])
}

// A cluster's counterparts of the two faults that Sentinel makes unsafe need no refusal.
func TestAClusterOutlastsAPauseAndFailsOverWithoutLoss(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	cluster, err := servers.StartValkeyCluster(t.Context(), servers.ValkeyOptions{Shards: 3, Replicas: 1})
	keep(t, cluster, err)
	d, all := newDrill(t, cluster.URL(), ""), cluster.Addrs()
	d.config.URL = cluster.URL()
	eventually(t, func() error { _, err := d.open().Leader(0); return err })
	queue := "rq:queue:{" + slotTags()[0] + "}"
	d.do(all[0], "RPUSH", queue, "job")
	d.wantRefused(shutDownStep, "rq:queue:{* (1 in database 0)")
	d.prepare(d.system(), newStep("kill-shard", second, func(s *fault.Step) { s.Shard, s.RestartsItself = new(fault.Shard(1)), true }))

	roles := d.fields(all, "role")
	before := roles()
	d.wantClean(newStep("pause-shard", 5*second, firstShard), "holding reads") // the node timeout is 2s
	if roles() != before {
		t.Errorf("the roles went from %s to %s", before, roles())
	}
	d.undoElsewhere(failoverStep, d.fields(all[:1], "role"))
	wantKeys(t, all[0], 0, queue)
}
