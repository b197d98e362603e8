package web

import (
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
	"github.com/cachedrill/cachedrill/workloads"
)

// burst sends the paths at once to a cold, narrow shop in virtual time, and returns the last reply.
func burst(t *testing.T, defences []string, paths ...string) *fasthttp.Response {
	catalog, err := workloads.Keys{Count: 10, Format: "k${n}"}.Open()
	if err != nil {
		t.Fatal(err)
	}
	var config shop.Config
	config.SetDefaults()
	config.Servers, config.Retries, config.Defences = 1, 0, defences
	config.Database.Connections, config.Database.QueryTime.Median = 1, 400*time.Millisecond
	v := clock.NewVirtual()
	on := shop.Backends{Clock: v, Cache: model.NewCache(v, config.Cache), Store: model.NewDatabase(v, config.Database, catalog)}
	r := &routes{shop: shop.New(config, on, 1)}
	var last *fasthttp.Response
	err = v.Run(func() {
		requests := clock.NewGroup(v)
		for _, path := range paths {
			ctx := &fasthttp.RequestCtx{}
			ctx.Request.SetRequestURI(path)
			last = &ctx.Response
			requests.Go(func() { r.serve(ctx) })
		}
		requests.Wait()
	})
	if err != nil {
		t.Fatal(err)
	}
	return last
}

func TestRepliesUnderOverload(t *testing.T) {
	paths := []string{"/products/k1", "/products/k2", "/products/k3"}
	if got := burst(t, nil, paths...); got.StatusCode() != 503 || string(got.Header.Peek("X-Cache")) != "MISS" {
		t.Errorf("a timeout gave %v", got)
	}
	got := burst(t, []string{"capped-fills"}, paths...)
	if got.StatusCode() != 200 || string(got.Header.Peek("X-Cache")) != "DEGRADED" || string(got.Body()) != `{"id":"k3","degraded":true}` {
		t.Errorf("a refused fill gave %v", got)
	}
}

func TestABadEscapeIsRefused(t *testing.T) {
	if got := burst(t, nil, "/products/100%"); got.StatusCode() != 400 {
		t.Errorf("got %v", got)
	}
}
