package engine

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestAnUnknownAuthorityNamesItsRemedy(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	p := parse(t, routes+steadyReads, "target.url="+server.URL)
	world, err := Connect(t.Context(), p, Access{})
	if err != nil {
		t.Fatal(err)
	}
	defer world.Close()
	if _, err := Preflight(p, world, NewStop(world.Clock)); err == nil || !strings.Contains(err.Error(), "tls: {ca: ca.pem}") {
		t.Errorf("got %v", err)
	}
}
