package edge_test

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/shop/stack/edge"
	"github.com/cachedrill/cachedrill/internal/shop/stack/web"
)

// expiry outlasts a lifetime of one second, to which nginx adds up to another.
const expiry = 2100 * time.Millisecond

// rig is an edge in front of an origin whose every reply is the number of its fetch.
type rig struct {
	t            *testing.T
	name         string
	clock        clock.Clock
	cacheControl string
	send         func(*fasthttp.Request, *fasthttp.Response)

	fetches, status, slowness atomic.Int64
}

func (r *rig) origin(ctx *fasthttp.RequestCtx) {
	fetch := r.fetches.Add(1)
	r.clock.Sleep(time.Duration(r.slowness.Load()))
	if status := r.status.Load(); status != 0 {
		ctx.SetStatusCode(int(status))
	}
	if r.cacheControl != "" {
		ctx.Response.Header.Set("Cache-Control", r.cacheControl)
	}
	ctx.SetBodyString(strconv.FormatInt(fetch, 10))
}

// get returns the status, how the edge came by the reply and which fetch it was, as in "200 HIT 1".
func (r *rig) get(path string, headers ...string) string {
	var request fasthttp.Request
	var response fasthttp.Response
	request.SetRequestURI(path)
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ": ")
		request.Header.Set(name, value)
	}
	r.send(&request, &response)
	if response.StatusCode() == fasthttp.StatusBadGateway {
		return "502"
	}
	if got := string(response.Header.Peek("Cache-Control")); got != r.cacheControl || len(response.Header.Peek("Age")) > 0 {
		r.t.Errorf("%s: visitors should get the origin's Cache-Control and no Age, and got\n%s", r.name, &response.Header)
	}
	return fmt.Sprintf("%d %s %s", response.StatusCode(), response.Header.Peek("X-Cache-Status"), response.Body())
}

func (r *rig) want(reply, path string, headers ...string) {
	r.t.Helper()
	if got := r.get(path, headers...); got != reply {
		r.t.Errorf("%s: %s %q got %q, want %q", r.name, path, headers, got, reply)
	}
}

func (r *rig) wantFetches(n int64) {
	r.t.Helper()
	if got := r.fetches.Load(); got != n {
		r.t.Errorf("%s: %d fetches, want %d", r.name, got, n)
	}
}

// crowd sends five requests while the origin is busy with the first. Each has a query of its own.
func (r *rig) crowd() {
	r.slowness.Store(int64(time.Second))
	all := clock.NewGroup(r.clock)
	for i := range 5 {
		all.Go(func() { r.get(fmt.Sprint("/p/a?sub=", i)) })
	}
	all.Wait()
}

type edgeCase struct {
	name, cacheControl string
	config             func(*shop.EdgeConfig)
	run                func(*rig)
}

func asItComes(*shop.EdgeConfig) {}

func neverKept(r *rig) {
	r.want("200 MISS 1", "/p/a")
	r.want("200 MISS 2", "/p/a")
}

func keptForASecond(r *rig) {
	r.want("200 MISS 1", "/p/a")
	r.want("200 HIT 1", "/p/a")
	r.clock.Sleep(expiry)
	r.want("200 EXPIRED 2", "/p/a")
}

func failsOnceExpired(r *rig) {
	r.want("200 MISS 1", "/p/a")
	r.status.Store(fasthttp.StatusServiceUnavailable)
	r.clock.Sleep(expiry)
	r.want("502", "/p/a")
	r.wantFetches(2)
}

var cases = []edgeCase{
	{"the path is the key", "max-age=60", asItComes, func(r *rig) {
		r.want("200 MISS 1", "/p/a?sub=1")
		r.want("200 HIT 1", "/p/a?sub=2", "Cookie: user=anna", "Accept-Language: de", "X-Purge: 1")
		r.want("200 MISS 2", "/p/b")
	}},
	{"a key with more in it", "max-age=60", func(c *shop.EdgeConfig) {
		c.Key = shop.EdgeKey{Query: true, Headers: []string{"Accept-Language"}, Cookies: []string{"user"}}
	}, func(r *rig) {
		r.want("200 MISS 1", "/p/a")
		r.want("200 MISS 2", "/p/a?de")
		r.want("200 MISS 3", "/p/a", "Accept-Language: de")
		r.want("200 MISS 4", "/p/a", "Cookie: user=de")
		r.want("200 HIT 4", "/p/a", "Cookie: other=1; user=de", "X-Other: 1")
		r.want("200 HIT 2", "/p/a?de")
	}},
	{"s-maxage outranks max-age", "max-age=60, s-maxage=1", asItComes, keptForASecond},
	{"private", "private, max-age=60", asItComes, neverKept},
	{"no-cache", "no-cache", asItComes, neverKept},
	{"no lifetime", "", asItComes, neverKept},
	{"min_ttl overrides private", "private", func(c *shop.EdgeConfig) { c.MinTTL = time.Second }, keptForASecond},
	{"min_ttl stands in for a lifetime", "", func(c *shop.EdgeConfig) { c.MinTTL = time.Second }, keptForASecond},
	{"collapsing", "max-age=60", asItComes, func(r *rig) { r.crowd(); r.wantFetches(1) }},
	{"no collapsing", "max-age=60", func(c *shop.EdgeConfig) { c.Collapse = false }, func(r *rig) { r.crowd(); r.wantFetches(5) }},
	{"collapsing a split key", "max-age=60", func(c *shop.EdgeConfig) { c.Key.Query = true }, func(r *rig) { r.crowd(); r.wantFetches(5) }},
	{"errors pass", "", asItComes, func(r *rig) {
		r.status.Store(fasthttp.StatusBadRequest)
		r.want("400 MISS 1", "/p/a")
		r.want("400 MISS 2", "/p/a")
	}},
	{"error_ttl", "", func(c *shop.EdgeConfig) { c.ErrorTTL = time.Minute }, func(r *rig) {
		r.status.Store(fasthttp.StatusBadRequest)
		r.want("400 MISS 1", "/p/a")
		r.status.Store(fasthttp.StatusServiceUnavailable)
		r.want("502", "/p/b")
		r.status.Store(fasthttp.StatusOK)
		r.want("400 HIT 1", "/p/a")
		r.want("502", "/p/b")
		r.wantFetches(2)
	}},
	{"stale-while-revalidate", "s-maxage=1, stale-while-revalidate=60", asItComes, func(r *rig) {
		r.want("200 MISS 1", "/p/a")
		r.clock.Sleep(expiry)
		r.slowness.Store(int64(time.Second))
		r.want("200 STALE 1", "/p/a")
		r.want("200 UPDATING 1", "/p/a")
		for tries := 0; !strings.HasSuffix(r.get("/p/a"), " 2"); tries++ {
			r.clock.Sleep(50 * time.Millisecond)
			if tries > 100 {
				r.t.Errorf("%s: the copy was never renewed", r.name)
				return
			}
		}
	}},
	{"stale-while-revalidate ignored", "s-maxage=1, stale-while-revalidate=60", func(c *shop.EdgeConfig) { c.Revalidate = false }, keptForASecond},
	{"stale-if-error", "s-maxage=1, stale-if-error=60", asItComes, func(r *rig) {
		r.want("200 MISS 1", "/p/a")
		r.status.Store(fasthttp.StatusServiceUnavailable)
		r.clock.Sleep(expiry)
		r.want("200 STALE 1", "/p/a")
		r.status.Store(fasthttp.StatusOK)
		r.want("200 EXPIRED 3", "/p/a")
	}},
	{"stale-if-error runs out", "s-maxage=1, stale-if-error=1", asItComes, func(r *rig) {
		r.want("200 MISS 1", "/p/a")
		r.status.Store(fasthttp.StatusServiceUnavailable)
		r.clock.Sleep(expiry + time.Second)
		r.want("502", "/p/a")
	}},
	{"stale-if-error ignored", "s-maxage=1, stale-if-error=60", func(c *shop.EdgeConfig) { c.StaleIfError = false }, failsOnceExpired},
	{"no stale-if-error", "s-maxage=1", asItComes, failsOnceExpired},
	{"purge", "max-age=60", func(c *shop.EdgeConfig) { c.Purge = true }, func(r *rig) {
		r.want("200 MISS 1", "/p/a")
		r.want("200 BYPASS 2", "/p/a", edge.PurgeHeader+": 1")
		r.want("200 HIT 2", "/p/a?sub=1")
		r.status.Store(fasthttp.StatusServiceUnavailable)
		r.want("502", "/p/a", edge.PurgeHeader+": 1")
		r.want("200 HIT 2", "/p/a")
	}},
}

func (c edgeCase) settings() (config shop.EdgeConfig) {
	config.SetDefaults()
	c.config(&config)
	return config
}

func (c edgeCase) onModel(t *testing.T) {
	virtual := clock.NewVirtual()
	r := &rig{t: t, name: c.name, clock: virtual, cacheControl: c.cacheControl}
	model := edge.NewModel(virtual, c.settings(), r.origin)
	r.send = func(request *fasthttp.Request, response *fasthttp.Response) {
		var ctx fasthttp.RequestCtx
		request.CopyTo(&ctx.Request)
		model.Serve(&ctx)
		ctx.Response.CopyTo(response)
	}
	if err := virtual.Run(func() { c.run(r) }); err != nil {
		t.Errorf("%s: %v", c.name, err)
	}
}

// startNginx returns a rig that lasts as long as the test.
func (c edgeCase) startNginx(t *testing.T) *rig {
	slow.Skip(t)
	r := &rig{t: t, name: c.name, clock: clock.NewReal(), cacheControl: c.cacheControl}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	origin := web.Serve(r.origin, listener)
	t.Cleanup(func() { _ = origin.Close() })
	nginx, err := servers.StartNginx(t.Context(), func(port int) string {
		return edge.NginxBlock(c.settings(), shop.PageConfig{CacheControl: c.cacheControl}, listener.Addr().String(), port)
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = nginx.Close() })
	r.send = func(request *fasthttp.Request, response *fasthttp.Response) {
		request.SetRequestURI(nginx.URL() + string(request.RequestURI()))
		request.SetConnectionClose()
		if err := fasthttp.DoTimeout(request, response, 10*time.Second); err != nil {
			t.Errorf("%s: %v", c.name, err)
		}
	}
	return r
}

func TestModelKeepsTheContract(t *testing.T) {
	for _, c := range cases {
		c.onModel(t)
	}
}

func TestNginxKeepsTheContract(t *testing.T) {
	var rigs []*rig
	for _, c := range cases {
		rigs = append(rigs, c.startNginx(t))
	}
	// The cases mostly sleep, so all run at once, however few cores there are.
	var all sync.WaitGroup
	for i, c := range cases {
		all.Go(func() { c.run(rigs[i]) })
	}
	all.Wait()
}

// The model counts exactly, where nginx goes by whole seconds and by the size of its files.
func TestModelIsExact(t *testing.T) {
	for _, c := range []edgeCase{
		{"max_entries", "max-age=60", func(c *shop.EdgeConfig) { c.MaxEntries = 2 }, func(r *rig) {
			r.want("200 MISS 1", "/p/a")
			r.want("200 MISS 2", "/p/b")
			r.want("200 HIT 1", "/p/a")
			r.want("200 MISS 3", "/p/c")
			r.want("200 HIT 1", "/p/a")
			r.want("200 MISS 4", "/p/b")
		}},
		{"lifetime", "max-age=1", asItComes, func(r *rig) {
			r.want("200 MISS 1", "/p/a")
			r.clock.Sleep(time.Second - 1)
			r.want("200 HIT 1", "/p/a")
			r.clock.Sleep(1)
			r.crowd() // unlike nginx, it collapses on an expired copy too
			r.wantFetches(2)
		}},
		{"a reply that cannot be shared", "private", asItComes, func(r *rig) { r.crowd(); r.wantFetches(5) }},
	} {
		c.onModel(t)
	}
}
