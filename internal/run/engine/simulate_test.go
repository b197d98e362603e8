package engine

import (
	"errors"
	"io"
	"testing"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run/connect"
)

func parse(t testing.TB, text string, set ...string) *profile.Profile {
	t.Helper()
	p, err := profile.Parse("p.yaml", []byte(text), profile.Options{Set: set})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

const smallShop = `
duration: 10s
shop: {ttl: 3s, defences: [versioned-fill, single-flight, jitter, negative-cache, capped-fills]}
keys: {count: 500}
workloads:
  - {name: catalog, type: zipf, rate: 500/s}
  - {name: bot, type: enumeration, rate: 20/s}
  - {name: prices, type: write, sample: 20, rate: 5/s}
chaos:
  - {name: lag, type: replica-lag, lag: 100ms, at: 1s, for: 2s}
  - {name: kill, type: kill-shard, shard: 1, at: 4s, for: 1s}
  - {name: old, type: expire, pattern: "product:*", at: 8s}
assertions: [{metric: stale_window, max: 1s}]
`

// simulateInto runs a shop profile in virtual time.
func simulateInto(p *profile.Profile, out io.Writer) error {
	virtual := clock.NewVirtual()
	env, err := connect.Simulated(virtual, p)
	if err != nil {
		return err
	}
	deadlock := virtual.Run(func() {
		stop := NewStop(virtual)
		var prepared *PreparedRun
		if prepared, err = Preflight(p, env, stop); err == nil {
			_, err = prepared.Run(out, stop, nil)
		}
	})
	return errors.Join(deadlock, err, env.Close())
}
