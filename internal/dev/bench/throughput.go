//go:build linux

package main

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/cachedrill/cachedrill/internal/shop/servers"
)

// otherGenerators runs cachedrill straight after each peer, since the machine's speed drifts within a round.
func (b *bench) otherGenerators() error {
	fmt.Printf("Small JSON against other generators, %d in flight\n", connections)
	installed, err := b.installedPeers()
	if err != nil {
		return err
	}
	profile := httpProfile(b.url, b.each, fmt.Sprint("rate: max, connections: ", connections))
	all := make([]comparison, len(installed))
	for range b.rounds {
		for i, p := range installed {
			theirs, err := b.speedOf(p, b.url)
			if err != nil {
				return err
			}
			ours, err := b.drillHits(profile)
			if err != nil {
				return err
			}
			all[i].add(ours.rate(), theirs.rate)
		}
	}
	for i, p := range installed {
		all[i].print(p.name)
	}
	return nil
}

// highestOpenRate goes down from wrk's rate in each round, until a rate is held.
func (b *bench) highestOpenRate() error {
	fmt.Printf("HTTP, highest open-loop rate with 99.9%% sent within %s, against wrk's closed loop\n", promptly)
	var c comparison
	for range b.rounds {
		theirs, err := b.speedOf(wrk, b.url)
		if err != nil {
			return err
		}
		var held float64
		for tenths := 10.0; tenths > 0 && held == 0; tenths-- {
			rate := theirs.rate * tenths / 10
			d, err := b.drill(httpProfile(b.url, b.each, fmt.Sprintf("rate: %.0f/s", rate)))
			if err != nil {
				return err
			}
			if float64(min(d.prompt, d.Hits)) >= 0.999*float64(d.Due) {
				held = rate
			}
		}
		c.add(held, theirs.rate)
	}
	c.print(wrk.name)
	return nil
}

func (b *bench) valkey() error {
	const keys, clients, pipeline = 100_000, 50, 16
	fmt.Printf("Valkey GETs, %d in flight, against valkey-benchmark -c %d -P %d\n", clients*pipeline, clients, pipeline)
	server, err := servers.StartValkey(b.ctx)
	if err != nil {
		return err
	}
	defer server.Close()
	theirRate := func(test string, requests int) (float64, error) {
		args := fmt.Sprintf("valkey-benchmark -u %s -c %d -P %d -r %d -d 64 -t %s -n %d --csv", server.URL(), clients, pipeline, keys, test, requests)
		return findRate(regexp.MustCompile(`"[GS]ET","([\d.]+)"`), b.client(strings.Fields(args)...))
	}
	// So many random writes leave no key out.
	theirs, err := theirRate("set", 25*keys)
	if err != nil {
		return err
	}
	var c comparison
	for range b.rounds {
		theirs, err = theirRate("get", int(theirs*b.each.Seconds()))
		if err != nil {
			return err
		}
		ours, err := b.drillHits(fmt.Sprintf(valkeyProfile, b.each, server.URL(), keys-1, clients*pipeline))
		if err != nil {
			return err
		}
		c.add(ours.rate(), theirs)
	}
	c.print("valkey-benchmark")
	return nil
}

const valkeyProfile = `duration: %s
target: {url: "%s"}
keys: {count: %d, format: "key:${n:12}"}
workloads: [{name: catalog, type: zipf, rate: max, connections: %d}]
`

// comparison has a pair of rates for each round.
type comparison struct{ ours, theirs, ratios []float64 }

func (c *comparison) add(ours, theirs float64) {
	c.ours, c.theirs, c.ratios = append(c.ours, ours), append(c.theirs, theirs), append(c.ratios, ours/theirs)
}

func (c *comparison) print(peer string) {
	fmt.Printf("  %s x %s: %s/s against %s/s\n", spread("%.2f", c.ratios), peer, spread("%.0f", c.ours), spread("%.0f", c.theirs))
}
