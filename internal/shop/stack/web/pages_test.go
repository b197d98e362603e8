package web

import (
	"fmt"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
	"github.com/cachedrill/cachedrill/workloads"
)

func TestPages(t *testing.T) {
	catalog, err := workloads.Keys{Count: 10, Format: "k${n}"}.Open()
	if err != nil {
		t.Fatal(err)
	}
	var config shop.Config
	config.SetDefaults()
	config.Pages = shop.PageConfig{CacheControl: "public", ErrorCacheControl: "no-store", LinkCacheControl: "no-cache", Personal: []string{"cart", "currency", "host", "theme"}}
	v := clock.NewVirtual()
	database := model.NewDatabase(v, config.Database, catalog)
	s := shop.New(config, shop.Backends{Clock: v, Cache: model.NewCache(v, config.Cache), Store: database, Catalog: catalog}, 1)
	want := func(head, body, path string, headers ...string) {
		t.Helper()
		var ctx fasthttp.RequestCtx
		ctx.Request.SetRequestURI(path)
		for i := 0; i < len(headers); i += 2 {
			ctx.Request.Header.Set(headers[i], headers[i+1])
		}
		Handler(s)(&ctx)
		got := &ctx.Response
		if fmt.Sprintf("%d %s", got.StatusCode(), got.Header.Peek("Cache-Control")) != head || !strings.Contains(string(got.Body()), body) {
			t.Errorf("%s: want %s with %s, got\n%s", path, head, body, got)
		}
	}
	err = v.Run(func() {
		want("200 public", `"version":7,"currency":"USD","script":"https://shop.example/shop.js"}`, "/p/k7?sub=1")
		want("200 public", `"cart":"cart-of-anna","currency":"EUR","script":"https://a\"b/shop.js"}`, "/p/k7",
			"Cookie", "user=anna", "Accept-Language", "de-AT", "X-Forwarded-Host", `a"b`, "X-Theme", "dark")
		want("400 no-store", "no theme tartan", "/p/k7", "X-Theme", "tartan")
		want("404 no-store", "no such product", "/p/k11")
		want("404 no-store", "no such page", "/p/k7/v0")
		want("200 no-cache", `{"href":"v7"}`, "/p/k7/link")
		want("404 no-store", "no such product", "/p/k7/v8")

		// A write that the cache has not heard of must not leave the old price under the new URL.
		if _, err := database.SetPrice("k7", 3900); err != nil {
			t.Error(err)
		}
		want("200 public", `"version":7`, "/p/k7")
		want("200 public", `"price":3900,"version":8`, "/p/k7/v8")

		s.Origin().SetFailing(true)
		want("503 ", "cannot be rendered", "/p/k7")
	})
	if err != nil {
		t.Fatal(err)
	}
}
