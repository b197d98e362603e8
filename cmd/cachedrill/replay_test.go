package main

import (
	"context"
	"fmt"
	"path/filepath"
	"regexp"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

// front FILE starts nginx before the shop that printed FILE, and sets $SHOP, $FRONT and $ACCESS_LOG.
func cmdFront(ts *testscript.TestScript, _ bool, args []string) {
	shop := regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(ts.ReadFile(args[0]))
	nginx, err := servers.StartNginx(context.Background(), func(port int) string {
		return fmt.Sprintf("server { listen 127.0.0.1:%d; location / { proxy_pass %s; } }", port, shop)
	})
	ts.Check(err)
	ts.Defer(func() { nginx.Close() })
	ts.Setenv("SHOP", shop)
	ts.Setenv("FRONT", nginx.URL())
	ts.Setenv("ACCESS_LOG", filepath.Join(nginx.Dir(), "access.log"))
}
