package httptarget

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/target"

	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

// startNginx takes the inside of an http block, with %d for the port.
func startNginx(t *testing.T, block string) string {
	slow.Skip(t)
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
	config.Reads["product"] = target.Read{Call: target.Call{Path: "/${id}"}, Hit: &target.Hit{Preset: "nginx"}}
	client, seen := open(t, config), map[string]bool{}
	for deadline := time.Now().Add(20 * time.Second); !seen["MISS"] || !seen["HIT"] || !seen["REVALIDATED"]; time.Sleep(50 * time.Millisecond) {
		var reply target.Reply
		before := reached.Load()
		marks := client.Inspect(&target.Request{ID: []byte("k1")}, &reply).Header.Values("X-Cache-Status")
		if !reply.HitField || reply.Hit != (reached.Load() == before) || time.Now().After(deadline) {
			t.Fatalf("after %v, %v gave %+v", seen, marks, reply)
		}
		seen[marks[len(marks)-1]] = true
	}
}
