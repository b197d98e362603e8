package cachetest

import (
	"fmt"
	"testing"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/dev/testservers"
	"github.com/cachedrill/cachedrill/internal/driver/drivers"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

const listServers = "list the servers behind it"

func valkeyTarget(url, more string) string {
	return fmt.Sprintf(`{url: %q, key: "product:${id}", timeout: 10s%s}`, url, more)
}

// behind is a proxy, as far as a profile needs it.
func behind(scheme string, proxy *testservers.CacheProxy) server {
	return server{url: scheme + proxy.Addr()}
}

func wantRead(t *testing.T, d drill, id string, hit bool) {
	t.Helper()
	var reply target.Reply
	d.Target.Do(&target.Request{ID: []byte(id)}, &reply)
	if reply.Fate != results.Answered || reply.Hit != hit {
		t.Errorf("reading %s gave %+v", id, reply)
	}
}

func TestValkeyBehindTwemproxy(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	a, b := startValkey(t), startValkey(t)
	proxy, err := testservers.StartTwemproxy(t.Context(), []string{"redis: true"}, a.address, b.address)
	keep(t, proxy, err)
	front := behind("redis://", proxy)
	a.store(t, "product:1")
	b.store(t, "product:1")

	d, err := tryOpen(t, valkeyTarget(front.url, ""), cacheAt(a, b), "")
	must(t, err)
	wantRead(t, d, "1", true)
	wantRead(t, d, "2", false)
	var reply target.Reply
	d.Target.(target.Cache).Snapshot(&target.Request{ID: []byte("1")}, &reply)
	if reply.Fate != results.Answered {
		t.Errorf("an original cannot be read: %+v", reply)
	}
	wantClean(t, runStep(t, cacheAt(front), `{name: x, type: expire, key: "1"}`, nil))
	wantRead(t, d, "1", false)

	for _, step := range []string{"type: flush", `type: expire, pattern: "product:*"`, "type: pause-shard, shard: 0"} {
		wantError(t, refusal(t, cacheAt(front), "{name: x, "+step+"}"), listServers)
	}
	_, err = tryOpen(t, valkeyTarget(front.url, ", fill: true, ttl: 1m"), cacheAt(a, b), "")
	wantError(t, err, "target.fill", "remove fill")
	_, err = tryOpen(t, valkeyTarget(front.url+"/3", ""), cacheAt(a, b), "")
	wantError(t, err, "target.url", "remove the number")
}

func TestTwemproxyWithAPassword(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	s, err := servers.StartValkey(t.Context(), "--requirepass", "s3cret")
	keep(t, s, err)
	proxy, err := testservers.StartTwemproxy(t.Context(), []string{"redis: true", "redis_auth: s3cret"}, s.Addr())
	keep(t, proxy, err)
	d, err := tryOpen(t, valkeyTarget("redis://default:s3cret@"+proxy.Addr(), ""), "ttl: 1m", "")
	must(t, err)
	wantRead(t, d, "1", false)
	for login, works := range map[string]bool{":s3cret@": true, "default:s3cret@": true, ":wrong@": false} {
		dial, _, err := drivers.ReplyTimer("redis://"+login+proxy.Addr(), nil)
		must(t, err)
		timed, err := dial(t.Context())
		if err == nil {
			_, err = timed.Fetch(t.Context(), 0)
			timed.Close()
		}
		if (err == nil) != works {
			t.Errorf("timing a reply with %s gave %v", login, err)
		}
	}
	for _, login := range []string{"", ":wrong@"} {
		_, err = tryOpen(t, valkeyTarget("redis://"+login+proxy.Addr(), ""), "ttl: 1m", "")
		wantError(t, err, "p.yaml:2", "check the user and password in target.url")
	}
}

func TestValkeyBehindHAProxy(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	a, b := startValkey(t), startValkey(t)
	toOne, err := testservers.StartHAProxy(t.Context(), a.address)
	keep(t, toOne, err)
	toBoth, err := testservers.StartHAProxy(t.Context(), a.address, b.address)
	keep(t, toBoth, err)
	one, both := behind("redis://", toOne), behind("redis://", toBoth)

	a.store(t, "product:1")
	wantClean(t, runStep(t, cacheAt(one), "{name: x, type: flush}", nil))
	a.holds(t, false, "product:1")
	_, err = tryOpen(t, valkeyTarget(one.url, ", fill: true, ttl: 1m"), "ttl: 1m", "")
	must(t, err)

	d, err := tryOpen(t, valkeyTarget(both.url, ""), "ttl: 1m", "")
	must(t, err)
	wantRead(t, d, "1", false)
	for _, step := range []string{"type: flush", `type: expire, key: "1"`} {
		wantError(t, refusal(t, cacheAt(both), "{name: x, "+step+"}"), listServers)
	}
	_, err = tryOpen(t, valkeyTarget(both.url, ", fill: true, ttl: 1m"), "ttl: 1m", "")
	wantError(t, err, "target.fill", "remove fill")
}

func TestMemcachedBehindAProxy(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	a, _ := startMemcached(t)
	b, _ := startMemcached(t)
	sharding, err := testservers.StartTwemproxy(t.Context(), nil, a.address, b.address)
	keep(t, sharding, err)
	balancing, err := testservers.StartHAProxy(t.Context(), a.address, b.address)
	keep(t, balancing, err)
	for _, proxy := range []*testservers.CacheProxy{sharding, balancing} {
		_, err := tryOpen(t, httpTarget, cacheAt(behind("memcached://", proxy)), "")
		wantError(t, err, "p.yaml:5", listServers)
	}
	open(t, cacheAt(a, b), "")
}
