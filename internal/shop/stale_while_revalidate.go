package shop

import (
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
)

// StaleConfig has the setting of the stale-while-revalidate defence.
type StaleConfig struct {
	Window time.Duration `yaml:"window" doc:"How long past its TTL a copy is still served while it is refreshed. Default 60s."`
}

// SetDefaults describes the reference shop.
func (c *StaleConfig) SetDefaults() { c.Window = time.Minute }

// staleWindow is how much longer than its TTL the cache keeps an entry.
func (c *Config) staleWindow(ttl TTL) time.Duration {
	if ttl == NoTTL || !slices.Contains(c.Defences, "stale-while-revalidate") {
		return 0
	}
	return c.Stale.Window
}

// staleWhileRevalidate keeps a copy past its TTL. A reader that finds it in that
// window is served at once and starts a refresh, so nobody waits for a key in use.
// A write still removes the copy: only age is forgiven.
func staleWhileRevalidate(e *entrySteps) {
	e.refreshInBackground()
	window, lifetime, due := e.shop.config.Stale.Window, e.lifetime, e.due
	e.lifetime = func(filled Entry) time.Duration {
		life := lifetime(filled)
		if !filled.Exists() || life > clock.Forever-window {
			return life
		}
		return life + window
	}
	e.due = func(left time.Duration) bool { return left <= window || due(left-window) }
}
