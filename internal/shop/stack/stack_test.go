package stack

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/workloads"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func options(t *testing.T, products int64, defences ...string) Options {
	catalog, err := workloads.Keys{Count: products, Format: "k${n}"}.Open()
	must(t, err)
	o := Options{Catalog: catalog, Seed: 1}
	o.Shop.SetDefaults()
	o.Shop.Defences, o.Shop.Warm.Mode = defences, shop.WarmAll
	return o
}

func start(t *testing.T, kind Kind, o Options) *Stack {
	t.Helper()
	if kind == Local {
		slow.Skip(t)
	}
	s, err := Start(t.Context(), kind, o)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// holdReplica stops the replica for longer than any test, and returns the setting that frees it.
func holdReplica(t *testing.T, replica control.Replica) control.Delay {
	original, err := replica.Delay()
	must(t, err)
	must(t, replica.SetDelay(control.Delay{Length: time.Hour, Override: true}))
	eventually(t, "the replica lags", func() bool {
		lag, err := replica.Lag(300 * time.Millisecond)
		return err == nil && lag == 300*time.Millisecond
	})
	return original
}

// exchange is a request, and its reply's status, X-Cache header and part of its body.
type exchange struct {
	request, body string
	status        int
	source, has   string
}

func (s *Stack) expect(t *testing.T, exchanges ...exchange) {
	t.Helper()
	for _, e := range exchanges {
		method, path, _ := strings.Cut(e.request, " ")
		request, err := http.NewRequestWithContext(t.Context(), method, s.URL+path, strings.NewReader(e.body))
		must(t, err)
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		body, err := io.ReadAll(response.Body)
		must(t, errors.Join(err, response.Body.Close()))
		if source := response.Header.Get("X-Cache"); response.StatusCode != e.status || source != e.source || !strings.Contains(string(body), e.has) {
			t.Errorf("got %d %q %s, want %+v", response.StatusCode, source, body, e)
		}
	}
}

func TestRoutes(t *testing.T) {
	start(t, Embedded, options(t, 10, "negative-cache")).expect(t,
		exchange{"GET /products/k7?utm=1", "", 200, "HIT", `{"id":"k7","price":4900,"version":7,"degraded":false}`},
		exchange{"PUT /admin/products/k7", `{"price": 9223372036854775807}`, 200, "", `{"id":"k7","price":9223372036854775807,"version":8}`},
		exchange{"GET /admin/products/k7", "", 200, "", `{"id":"k7","price":9223372036854775807,"version":8}`},
		exchange{"GET /products/k%37", "", 200, "MISS", `"version":8`},
		exchange{"GET /products/k11", "", 404, "MISS", "no such product"},
		exchange{"GET /products/k11", "", 404, "HIT", "no such product"},
		exchange{"PUT /admin/products/k11", `{"price": 1}`, 404, "", "no such product"},
		exchange{"PUT /admin/products/k7", `{"price": 1.5}`, 400, "", "whole price"},
		exchange{"PUT /admin/products/k7", `{}`, 400, "", "whole price"},
		exchange{"PUT /products/k7", `{"price": 1}`, 405, "", "GET"},
		exchange{"PATCH /admin/products/k7", "", 405, "", "PUT"},
		exchange{"GET /products/", "", 404, "", "no such route"},
		exchange{"GET /metrics", "", 200, "", "shop_db_demand_total{pool=\"primary\"} 3\nshop_db_demand_total{pool=\"replica\"} 2\n"},
		exchange{"GET /metrics", "", 200, "", "shop_db_queries_total{pool=\"replica\"} 2\n"},
		exchange{"GET /metrics", "", 200, "", "shop_reads_total{result=\"hit\"} 2\n"},
	)
}

type oneProduct string

func (oneProduct) Len() int64                     { return 1 }
func (p oneProduct) ID(int64) string              { return string(p) }
func (p oneProduct) Rank(id string) (int64, bool) { return 1, id == string(p) }

func TestCreateAndDeleteRoutes(t *testing.T) {
	start(t, Embedded, options(t, 10, "negative-cache")).expect(t,
		exchange{"POST /admin/products/new", `{"price": 5}`, 201, "", `"price":5,"version":1`},
		exchange{"POST /admin/products/new", `{"price": 6}`, 409, "", "exists"},
		exchange{"GET /products/new", "", 200, "MISS", `"price":5`},
		exchange{"DELETE /admin/products/new", "", 204, "", ""},
		exchange{"DELETE /admin/products/new", "", 404, "", "no such product"},
		exchange{"GET /products/new", "", 404, "MISS", "no such product"},
	)
}

func TestAnIDStaysText(t *testing.T) {
	o := options(t, 1)
	o.Catalog = oneProduct(`../"a" é%`)
	start(t, Embedded, o).expect(t, exchange{"GET /products/..%2F%22a%22%20%C3%A9%25", "", 200, "HIT", `{"id":"../\"a\" é%","price":700,`})
}

func TestCancelledOrBadStarts(t *testing.T) {
	taken := options(t, 10)
	taken.Listen = strings.TrimPrefix(start(t, Embedded, taken).URL, "http://")
	unset := options(t, 10)
	unset.Shop.Servers = 0
	for want, c := range map[string]struct {
		kind Kind
		Options
	}{
		`did you mean "local"`:        {"locl", options(t, 10)},
		"at most 2,000,000 products":  {Local, options(t, 3e6)},
		"at most 20,000,000 products": {Embedded, options(t, 1e9)},
		"cannot listen":               {Local, taken},
		"shop.servers":                {Embedded, unset},
	} {
		if _, err := Start(t.Context(), c.kind, c.Options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Start(ctx, Embedded, options(t, 10)); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled start ended with %v", err)
	}
}

func TestCloseHangsUp(t *testing.T) {
	s := start(t, Embedded, options(t, 10))
	address := strings.TrimPrefix(s.URL, "http://")
	unused, err := net.Dial("tcp", address)
	must(t, err)
	defer unused.Close()
	s.expect(t, exchange{"GET /products/k1", "", 200, "HIT", ""})
	must(t, s.Close())
	must(t, unused.SetDeadline(time.Now().Add(30*time.Second)))
	if _, err := unused.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("an unused connection ended with %v", err)
	}
}

func TestModelRunsInVirtualTime(t *testing.T) {
	v := clock.NewVirtual()
	m, err := Model(v, options(t, 10))
	must(t, err)
	var warm, expired shop.Answer
	must(t, v.Run(func() {
		warm, _ = m.Shop.Read("k7")
		v.Sleep(time.Hour)
		expired, _ = m.Shop.Read("k7")
	}))
	if warm.Source != shop.Hit || expired != (shop.Answer{Product: shop.Original(7), Source: shop.Miss}) {
		t.Errorf("read %+v, and an hour later %+v", warm, expired)
	}
}
