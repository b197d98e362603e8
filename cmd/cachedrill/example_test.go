package main

import (
	"bytes"
	"context"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/cachedrill/cachedrill/internal/dev/slow"
	"github.com/cachedrill/cachedrill/internal/dev/testapp"
	"github.com/cachedrill/cachedrill/internal/dev/testservers"
	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

func TestExample(t *testing.T) {
	slow.Skip(t)
	t.Parallel()
	testscript.Run(t, scriptsIn("testdata/example"))
}

// adsSite is the test application and what stands around it. Only one script uses it.
var adsSite struct {
	app        *testapp.App
	prometheus *testservers.Prometheus
}

// ads starts the test application on real servers, sets $ORIGIN, $API_KEY, $CACHE_URL, $PRIMARY_DSN
// and $REPLICA_DSN, and writes ads.csv and login.sh.
func cmdAds(ts *testscript.TestScript, _ bool, _ []string) {
	ctx := context.Background()
	cache, err := servers.StartValkey(ctx)
	ts.Check(err)
	ts.Defer(func() { cache.Close() })
	database, err := servers.StartPostgres(ctx)
	ts.Check(err)
	ts.Defer(func() { database.Close() })
	app, err := testapp.Start(ctx, testapp.Options{CacheAddr: cache.Addr(), PrimaryDSN: database.PrimaryDSN, ReplicaDSN: database.ReplicaDSN})
	ts.Check(err)
	ts.Defer(app.Close)
	ts.Check(database.WaitForReplay(ctx))
	prometheus, err := testservers.StartPrometheus(ctx, testservers.PrometheusOptions{Targets: []string{app.Addr()}, Every: 250 * time.Millisecond})
	ts.Check(err)
	ts.Defer(func() { prometheus.Close() })
	adsSite.app, adsSite.prometheus = app, prometheus

	var export bytes.Buffer
	ts.Check(app.ExportCSV(ctx, &export))
	ts.Check(os.WriteFile(ts.MkAbs("ads.csv"), export.Bytes(), 0o644))
	ts.Check(os.WriteFile(ts.MkAbs("login.sh"), []byte(app.LoginScript()), 0o755))
	ts.Setenv("ORIGIN", app.URL())
	ts.Setenv("API_KEY", app.APIKey())
	ts.Setenv("CACHE_URL", "redis://"+cache.Addr())
	ts.Setenv("PRIMARY_DSN", database.PrimaryDSN)
	ts.Setenv("REPLICA_DSN", database.ReplicaDSN)
}

// deploy [refill-race] [long-edge-ttl] plants those faults and no others, with cold caches.
// It writes the profile in docs/guides/staging.md to staging.yaml, pointed at the servers.
func cmdDeploy(ts *testscript.TestScript, _ bool, args []string) {
	ctx, app := context.Background(), adsSite.app
	ts.Check(app.Deploy(ctx, testapp.Faults{
		RefillRace:  slices.Contains(args, "refill-race"),
		LongEdgeTTL: slices.Contains(args, "long-edge-ttl"),
	}))
	edge, err := servers.StartNginx(ctx, app.EdgeConfig)
	ts.Check(err)
	ts.Defer(func() { edge.Close() })

	page, err := os.ReadFile("../../docs/guides/staging.md")
	ts.Check(err)
	block := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindSubmatch(page)
	if block == nil {
		ts.Fatalf("docs/guides/staging.md has no profile")
	}
	profile := strings.NewReplacer(
		"https://origin.ads.example", app.URL(),
		"https://www.ads.example", edge.URL(),
		"https://prometheus.ads.example", adsSite.prometheus.URL(),
	).Replace(string(block[1]))
	ts.Check(os.WriteFile(ts.MkAbs("staging.yaml"), []byte(profile), 0o644))
}
