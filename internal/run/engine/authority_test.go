package engine

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cachedrill/cachedrill/internal/run/connect"
)

func TestAnUnknownAuthorityNamesItsRemedy(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	p := parse(t, routes+steadyReads, "target.url="+server.URL)
	env, err := connect.Open(t.Context(), p, connect.Access{})
	if err != nil {
		t.Fatal(err)
	}
	defer env.Close()
	if _, err := Preflight(p, env, NewStop(env.Clock)); err == nil || !strings.Contains(err.Error(), "tls: {ca: ca.pem}") {
		t.Errorf("got %v", err)
	}
}
