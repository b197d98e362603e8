//go:build !race

package explore_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/runner"
	"github.com/cachedrill/cachedrill/internal/search/explore"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
	"github.com/cachedrill/cachedrill/results"
)

// The bounds are wide, since this runs in real time. The virtual clock's tests hold the figures closely.
func TestMeasuresNginx(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	const fill = 30 * time.Millisecond
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(fill)
		w.Header().Set("Cache-Control", "max-age=2")
		n, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/"))
		switch {
		case n > 100 && r.URL.RawQuery == "strict":
			w.WriteHeader(http.StatusForbidden)
		case n > 100:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	defer origin.Close()
	nginx, err := servers.StartNginx(t.Context(), func(port int) string {
		return fmt.Sprintf(`proxy_cache_path cache keys_zone=pages:1m;
			server { listen 127.0.0.1:%d; location / { proxy_pass %s; proxy_cache pages; add_header X-Cache-Status $upstream_cache_status always; } }`, port, origin.URL)
	})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = nginx.Close() }()
	p, err := profile.Parse("nginx.yaml", fmt.Appendf(nil, `duration: 5s
target: {url: %q, reads: {page: {path: "/${id}", hit: nginx}, strict: {path: "/${id}?strict", hit: nginx}}}
keys: {count: 100}
workloads: [{name: visitors, type: zipf, read: page, rate: 50/s}, {name: api, type: zipf, read: strict, rate: 10/s}]
assertions: [{metric: error_ratio, max: 1%%}]
`, nginx.URL()), profile.Options{})
	if err != nil {
		t.Fatal(err)
	}

	m, err := allowanceOf(t, p).Measure(45*time.Second, false, func(s profile.Schedule) (*explore.Trial, error) {
		scheduled, err := p.WithSchedule(s)
		if err != nil {
			return nil, err
		}
		var file bytes.Buffer
		_, err = new(runner.Runner).Record(t.Context(), runner.Job{Profile: scheduled, Quiet: true}, &file, nil)
		if err != nil {
			return nil, err
		}
		recording, err := results.Read(&file)
		return &explore.Trial{Recording: recording, Took: s.Duration}, err
	})
	r := m.Main()
	t.Logf("%q", m.Rows())
	if err != nil || r.By != explore.ByHitField || r.Lifetime.Stated != 2*time.Second || r.CachesNotFound != explore.Yes || r.FillTime < fill/2 {
		t.Fatalf("got %+v, %v", r, err)
	}
	if r.RefusesUnknownIDs || !m.Route("strict").RefusesUnknownIDs {
		t.Errorf("only the route strict refuses unknown ids: %+v", m)
	}
	// nginx keeps a copy to the end of the second in which its time runs out.
	wantBetween(t, "the lifetime", r.Lifetime.Best(), time.Second, 4*time.Second)
}
