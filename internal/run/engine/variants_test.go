package engine

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/internal/target/httptarget"
	"github.com/cachedrill/cachedrill/results"
)

const (
	nginxWithVariants = `
proxy_cache_path cache keys_zone=pages:1m;
server {
	listen 127.0.0.1:%d;
	location /stored/ { proxy_pass %[2]s; }
	location /page/ {
		proxy_pass %[2]s; proxy_cache pages; proxy_cache_valid 1h;
		proxy_cache_key $uri$http_accept_encoding; proxy_cache_bypass $http_refresh;
	}
}`
	// The load never reads the written key.
	variantsProfile = `
duration: 1500ms
target:
  url: %s
  reads:
    page: {path: "/page/${id}", value: {json: price}}
    stored: {path: "/stored/${id}", value: {json: price}}
  writes:
    price: {method: PUT, path: "/stored/${id}", body: '{"price": ${value}}', seen_by: [page], restore_from: stored}
keys: {count: 9}
workloads:
  - {name: reads, type: hot-key, key: "1", read: page, rate: 10/s}
  - {name: change, type: write, key: "7", at: 500ms}
assertions: [{metric: stale_window, max: 1s}]
`
)

// behindNginx starts a service whose pages vary by encoding. A write refreshes nginx's copies for the given encodings.
func behindNginx(t *testing.T, refreshed ...string) (url string) {
	var stored sync.Map
	var edge atomic.Value
	client := &http.Client{Transport: &http.Transport{DisableCompression: true, DisableKeepAlives: true}}
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := r.URL.Path[strings.LastIndex(r.URL.Path, "/")+1:]
		if r.Method != http.MethodPut {
			body, _ := stored.LoadOrStore(id, []byte(`{"price": 4900}`))
			w.Header().Set("Vary", "Accept-Encoding")
			_, _ = w.Write(body.([]byte))
			return
		}
		body, _ := io.ReadAll(r.Body)
		stored.Store(id, body)
		for _, encoding := range refreshed {
			refresh, _ := http.NewRequestWithContext(r.Context(), http.MethodGet, fmt.Sprint(edge.Load(), "/page/", id), nil)
			refresh.Header.Set("Refresh", "1")
			if encoding != "" {
				refresh.Header.Set("Accept-Encoding", encoding)
			}
			reply, err := client.Do(refresh)
			if err == nil {
				_, _ = io.Copy(io.Discard, reply.Body)
				_ = reply.Body.Close()
			}
		}
	}))
	t.Cleanup(origin.Close)
	nginx, err := servers.StartNginx(t.Context(), func(port int) string { return fmt.Sprintf(nginxWithVariants, port, origin.URL) })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = nginx.Close() })
	edge.Store(nginx.URL())
	return nginx.URL()
}

func TestEachOfNginxsVariantsIsRead(t *testing.T) {
	slow.Skip(t)
	for name, c := range map[string]struct {
		refreshed []string
		want      assertions.Verdict
	}{
		"the gzip copy is kept":  {[]string{""}, assertions.Fail},
		"the plain copy is kept": {[]string{"gzip"}, assertions.Fail},
		"both are refreshed":     {[]string{"", "gzip"}, assertions.Pass},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, err := profile.Parse("p.yaml", fmt.Appendf(nil, variantsProfile, behindNginx(t, c.refreshed...)), profile.Options{})
			if err != nil {
				t.Fatal(err)
			}
			realTime, inputs := clock.NewReal(), p.TargetInputs()
			inputs.Clock = realTime
			client, err := httptarget.New(p.Target, inputs)
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			var file bytes.Buffer
			_, err = prepareAndRun(p, &run.Environment{Clock: realTime, Target: client, TargetConfig: p.Target}, &file, run.NewStop(realTime), Options{})
			if err != nil {
				t.Fatal(err)
			}
			recording, err := results.Read(&file)
			if err != nil {
				t.Fatal(err)
			}
			got := assertions.Judge(recording, p.Assertions).Results[0]
			if got.Verdict != c.want {
				t.Errorf("%s: %s", got.Verdict, got.Reason)
			}
		})
	}
}
