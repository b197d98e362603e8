package main

import (
	"context"
	"net/url"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/cachedrill/cachedrill/internal/dev/testservers"
)

// toxiproxy URL starts a Toxiproxy whose proxy "app" leads to the URL's server. It
// sets $TOXIPROXY to the API, and $PROXIED to the same URL through the proxy.
func cmdToxiproxy(ts *testscript.TestScript, _ bool, args []string) {
	server, err := testservers.StartToxiproxy(context.Background())
	ts.Check(err)
	ts.Defer(func() { server.Close() })
	u, err := url.Parse(args[0])
	ts.Check(err)
	u.Host, err = server.AddProxy(context.Background(), "app", u.Host)
	ts.Check(err)
	ts.Setenv("TOXIPROXY", server.URL)
	ts.Setenv("PROXIED", u.String())
}
