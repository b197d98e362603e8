package target

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

func TestPresets(t *testing.T) {
	// A | begins another header line.
	for preset, c := range map[string]struct {
		header                string
		hits, misses, unknown []string
	}{
		"nginx": {
			"X-Cache-Status", []string{"HIT", "hit", "STALE", "UPDATING", "MISS|HIT"},
			[]string{"MISS", "EXPIRED", "REVALIDATED", "BYPASS", "HIT|MISS", "HIT, MISS"}, []string{"", "WHITE"},
		},
		"cloudflare": {"Cf-Cache-Status", []string{"HIT", "UPDATING"}, []string{"DYNAMIC", "REVALIDATED", "NONE/UNKNOWN"}, []string{"1"}},
		"cloudfront": {
			"X-Cache", []string{"Hit from cloudfront", "MISS|Hit from cloudfront"},
			[]string{"Miss from cloudfront", "RefreshHit from cloudfront", "Error from cloudfront"}, []string{"HIT"},
		},
		"fastly": {
			"X-Cache", []string{"HIT", "MISS, HIT", "HIT, MISS", "HIT-STALE"},
			[]string{"MISS", "MISS, MISS", "HITPASS"}, []string{"Hit from cloudfront"},
		},
		"varnish": {"X-Varnish", []string{"32770 3", "5|8 2"}, []string{"32770", "8 2|5", "8 2, 5"}, []string{"HIT ME"}},
		"cache-status": {
			"Cache-Status",
			[]string{"Edge; hit", "Edge;hit=?1;ttl=-4", "Origin; fwd=miss, Edge; hit", "Origin; fwd=miss|Edge; hit", `"A, B; fwd=x"; hit; key="a\",b"`},
			[]string{"Edge; fwd=stale; fwd-status=304", "Origin; hit, Edge; fwd=uri-miss", "Origin; hit|Edge; fwd=miss", "Edge; hit=?0", `Edge; detail="; hit"; fwd=miss`},
			[]string{"hit", `Edge; detail="; hit"`, ","},
		},
	} {
		for _, hit := range []Hit{{Preset: preset}, {Preset: preset, Test: Test{Field: Field{Header: "X-Other"}}}} {
			test, name := must(hit.presetTester()), c.header
			if hit.Header != "" {
				name = hit.Header
			}
			check := func(values []string, wantHit, wantKnown bool) {
				for _, value := range values {
					if hit, known := test(&message{headers: headerMap{name: strings.Split(value, "|")}}); hit != wantHit || known != wantKnown {
						t.Errorf("%s, %s: %s gave hit %t, known %t", preset, name, value, hit, known)
					}
				}
			}
			check(c.hits, true, true)
			check(c.misses, false, true)
			check(c.unknown, false, false)
		}
	}
}

// startNginx takes the inside of an http block, with %d for the port.
func startNginx(t *testing.T, block string) string {
	nginx, err := servers.StartNginx(t.Context(), func(port int) string { return fmt.Sprintf(block, port) })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = nginx.Close() })
	return nginx.URL()
}

func TestTheNginxPresetAgreesWithWhatReachesTheOrigin(t *testing.T) {
	var reached atomic.Int64
	origin, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		reached.Add(1)
		w.Header().Set("X-Cache-Status", "HIT") // the application's own, which nginx passes on
		w.Header().Set("ETag", `"1"`)
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(productJSON))
	})
	config := productConfig(startNginx(t, `proxy_cache_path cache keys_zone=edge:1m;
		server { listen 127.0.0.1:%d; location / {
			proxy_pass `+origin+`; proxy_cache edge; proxy_cache_valid 200 1s; proxy_cache_revalidate on;
			add_header X-Cache-Status $upstream_cache_status always;
		} }`))
	config.Reads["product"] = Read{Call: Call{Path: "/${id}"}, Hit: &Hit{Preset: "nginx"}}
	client, seen := open(t, config), map[string]bool{}
	for deadline := time.Now().Add(20 * time.Second); !seen["MISS"] || !seen["HIT"] || !seen["REVALIDATED"]; time.Sleep(50 * time.Millisecond) {
		var reply Reply
		before := reached.Load()
		marks := client.Inspect(&Request{ID: []byte("k1")}, &reply).Header.Values("X-Cache-Status")
		if !reply.HitField || reply.Hit != (reached.Load() == before) || time.Now().After(deadline) {
			t.Fatalf("after %v, %v gave %+v", seen, marks, reply)
		}
		seen[marks[len(marks)-1]] = true
	}
}
