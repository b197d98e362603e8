package preflight

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/connect"
)

func TestAnUnknownAuthorityNamesItsRemedy(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	p, err := profile.Parse("p.yaml", []byte(`
duration: 1s
target: {url: "`+server.URL+`", reads: {product: {path: "/p/${id}"}}}
keys: {count: 10}
workloads: [{name: reads, type: zipf, rate: 10/s}]`), profile.Options{})
	if err != nil {
		t.Fatal(err)
	}
	env, err := connect.Open(t.Context(), p, connect.Access{})
	if err != nil {
		t.Fatal(err)
	}
	defer env.Close()
	if _, err := Prepare(p, env, run.NewStop(env.Clock)); err == nil || !strings.Contains(err.Error(), "tls: {ca: ca.pem}") {
		t.Errorf("got %v", err)
	}
}
