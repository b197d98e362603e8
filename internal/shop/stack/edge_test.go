package stack

import (
	"net"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/shop/stack/web"
	"github.com/cachedrill/cachedrill/workloads"
)

func TestAWritePurgesEitherEdge(t *testing.T) {
	catalog, err := workloads.Keys{Count: 10, Format: "k${n}"}.Open()
	if err != nil {
		t.Fatal(err)
	}
	o := Options{Catalog: catalog, Edge: true}
	o.Shop.SetDefaults()
	o.Shop.Defences, o.Shop.Edge.Purge, o.Shop.Pages.CacheControl = []string{"versioned-fill"}, true, "max-age=600"
	for _, kind := range []Kind{Embedded, Local} {
		t.Run(string(kind), func(t *testing.T) {
			if kind == Local {
				slow.Skip(t)
			}
			listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			// Only the edge is of the kind; the cache and the database are models, which start at once.
			modelled, err := Model(clock.NewReal(), o)
			if err != nil {
				t.Fatal(err)
			}
			s := &Stack{URL: "http://" + listener.Addr().String()}
			t.Cleanup(func() { _ = s.Close() })
			handler, err := s.startEdge(t.Context(), kind, o, modelled.Shop.Origin(), web.Handler(modelled.Shop))
			if err != nil {
				t.Fatal(err)
			}
			s.onClose(web.Serve(handler, listener).Close)
			want := func(price string, fetches int64) {
				t.Helper()
				_, page, err := fasthttp.GetTimeout(nil, s.EdgeURL+"/p/k7", 10*time.Second)
				if got := modelled.Shop.Counters().OriginFetches; err != nil || !strings.Contains(string(page), price) || got != fetches {
					t.Errorf("got %s, %v after %d fetches; want %s after %d", page, err, got, price, fetches)
				}
			}
			want(`"price":4900`, 1)
			if _, err := modelled.Shop.SetPrice("k7", 3900); err != nil {
				t.Fatal(err)
			}
			want(`"price":3900`, 2)
			want(`"price":3900`, 2)
		})
	}
}
