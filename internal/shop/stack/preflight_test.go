package stack

import (
	"io"
	"net/http"
	"testing"

	"github.com/cachedrill/cachedrill/internal/shop"
)

func TestPreflightWarmsNoCache(t *testing.T) {
	for name, c := range map[string]struct {
		kind     Kind
		defences []string
	}{
		"plain":        {Embedded, nil},
		"leases":       {Embedded, []string{"leases"}},
		"local copies": {Embedded, []string{"versioned-fill", "local-cache", "capped-fills"}},
		"real servers": {Local, nil},
	} {
		t.Run(name, func(t *testing.T) {
			o := options(t, 10, c.defences...)
			o.Shop.Warm.Mode, o.Shop.Cache.Shards, o.Edge = shop.WarmNone, 1, true
			s := start(t, c.kind, o)
			want := func(source string) {
				t.Helper()
				for url, header := range map[string]string{s.URL + "/products/k1": "X-Cache", s.EdgeURL + "/p/k2": "X-Cache-Status"} {
					request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
					must(t, err)
					response, err := http.DefaultClient.Do(request)
					must(t, err)
					_, _ = io.Copy(io.Discard, response.Body)
					response.Body.Close()
					if got := response.Header.Get(header); got != source || response.Header.Get("X-Accel-Expires") != "" {
						t.Errorf("%s: want %s, got %v", url, source, response.Header)
					}
				}
			}
			s.System.SetPreflight(true)
			want("MISS")
			want("MISS")
			s.System.SetPreflight(false)
			want("MISS")
			want("HIT")
		})
	}
}
