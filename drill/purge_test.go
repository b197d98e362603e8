package drill_test

import (
	"crypto/md5"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cachedrill/cachedrill/drill"
	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

// Stock nginx has no purge and sends no Age. Sites remove its files, as the origin does here.
func TestAPurgeOfNginxIsConfirmedOnlyIfItRemovesTheCopy(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	var folder atomic.Pointer[string]
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method != "PURGE":
			fmt.Fprint(w, "a page")
		case strings.HasPrefix(r.URL.Path, "/forbidden/"):
			http.Error(w, "not from this address", http.StatusForbidden)
		case strings.HasPrefix(r.URL.Path, "/works/"):
			_ = os.Remove(filepath.Join(*folder.Load(), fmt.Sprintf("%x", md5.Sum([]byte(r.URL.Path)))))
		}
	}))
	t.Cleanup(origin.Close)
	nginx, err := servers.StartNginx(t.Context(), func(port int) string {
		return fmt.Sprintf(`proxy_cache_path copies keys_zone=copies:1m;
			server { listen 127.0.0.1:%d; location / {
				proxy_pass %s; proxy_cache copies; proxy_cache_key $uri; proxy_cache_valid 1h; add_header X-Cache-Status $upstream_cache_status; } }`, port, origin.URL)
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { nginx.Close() })
	folder.Store(new(filepath.Join(nginx.Dir(), "copies")))

	for path, problem := range map[string]string{"works": "", "ignored": "is still a hit", "forbidden": "status 403"} {
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			result, err := drill.Run(t.Context(), drill.YAML(fmt.Sprintf(`
duration: 2s
target:
  reads:
    page: {path: "/%s/${id}", hit: nginx, purge: {path: "/%[1]s/${id}"}}
keys: {count: 20}
workloads: [{name: reads, type: hot-key, key: "1", rate: 100/s}]
chaos: [{name: purge, type: purge, read: page, top: 2, at: 500ms}]`, path)), drill.Options{URL: nginx.URL(), Out: filepath.Join(t.TempDir(), "run")})
			if err != nil {
				t.Fatal(err)
			}
			got, failed := result.Recording.Steps[0], fmt.Sprint(result.Recording.FailedRequests)
			if got.Confirmed != (problem == "") || !strings.Contains(got.Problem, problem) || !got.Confirmed && result.Passed() {
				t.Errorf("got %+v", got)
			}
			if strings.Contains(failed, "got status 403: not from this address") != (path == "forbidden") {
				t.Errorf("failed requests: %s", failed)
			}
		})
	}
}
