package shop_test

import (
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/shop"
)

func TestEdgeSettingsThatCannotWorkAreRefused(t *testing.T) {
	for _, c := range []struct {
		key    string
		change func(*shop.Config)
	}{
		{"pages.cache_control", func(c *shop.Config) { c.Pages.CacheControl = `max-age=5"; }` }},
		{"pages.link_cache_control", func(c *shop.Config) { c.Pages.LinkCacheControl = "max-age=5s" }},
		{"pages.render_time", func(c *shop.Config) { c.Pages.RenderTime = time.Hour }},
		{"edge.key.headers.1", func(c *shop.Config) { c.Edge.Key.Headers = []string{"Accept", "a b"} }},
		{"edge.key.cookies.0", func(c *shop.Config) { c.Edge.Key.Cookies = []string{"$user"} }},
		{"edge.min_ttl", func(c *shop.Config) { c.Edge.MinTTL = 1500 * time.Millisecond }},
		{"edge.max_entries", func(c *shop.Config) { c.Edge.MaxEntries = 0 }},
		{"edge.purge", func(c *shop.Config) { c.Edge.Purge, c.Edge.Key.Query = true, true }},
		{"edge.purge", func(c *shop.Config) { c.Edge.Purge, c.Edge.VersionedURLs = true, true }},
	} {
		var config shop.Config
		config.SetDefaults()
		c.change(&config)
		if got := problem.All(config.Validate()); len(got) != 1 || got[0].Key != c.key {
			t.Errorf("got %v, want a problem with %s", got, c.key)
		}
	}
}
