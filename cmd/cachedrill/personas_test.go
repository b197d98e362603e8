package main

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/cachedrill/cachedrill/internal/dev/testapp"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

// accounts [public-pages] starts the test application's personal pages behind a cold nginx, with
// that fault or none. It writes the profile in docs/reference/personas.md to accounts.yaml, pointed at nginx.
func cmdAccounts(ts *testscript.TestScript, _ bool, args []string) {
	app := testapp.StartAccounts()
	ts.Defer(app.Close)
	app.PublicPages.Store(slices.Contains(args, "public-pages"))
	edge, err := servers.StartNginx(context.Background(), app.EdgeConfig)
	ts.Check(err)
	ts.Defer(func() { edge.Close() })

	page, err := os.ReadFile("../../docs/reference/personas.md")
	ts.Check(err)
	block := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(page)
	if block == nil {
		ts.Fatalf("docs/reference/personas.md has no profile")
	}
	ts.Check(os.WriteFile(ts.MkAbs("accounts.yaml"), []byte(strings.ReplaceAll(string(block[1]), "https://www.ads.example", edge.URL())), 0o644))
}
