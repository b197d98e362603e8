package connect

import (
	"context"
	"errors"
	"fmt"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/machine"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/shop/stack"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/workloads"
)

const (
	// shopInFlight is lower than the usual limit, because both ends of each connection to the shop are files of this process.
	shopInFlight = 8000
	// simulatedInFlight stands in for max_in_flight: simulated readers need no sockets,
	// and a collapse has tens of thousands waiting. Each takes about 8 KB.
	simulatedInFlight = 200_000
	// maxSimulated requests take about a day.
	maxSimulated = 50e9
)

// ShopOptions describes the shop of a shop profile.
func ShopOptions(p *profile.Profile) stack.Options {
	return stack.Options{
		Shop: *p.Shop, Catalog: p.Catalog(), Seed: p.Seed, Edge: p.UsesEdge(), Region: p.UsesRegion(),
		ReadRate: workloads.SteadyRate(p.Workloads, p.Catalog(), p.Scale()),
	}
}

func (c *Connector) startShop(ctx context.Context, access Access) error {
	options := ShopOptions(c.profile)
	options.Progress, options.Listen = access.Say, access.Listen
	if access.Share.Of > 1 && access.Stack == stack.Local && options.Edge {
		return errors.New("the local stack's nginx serves only this machine, so other workers cannot reach it; use --stack embedded")
	}
	shop, err := stack.Start(ctx, access.Stack, options)
	if err != nil {
		return err
	}
	env := c.Env
	env.OnClose(shop.Close)
	shop.System.Commands, shop.System.Env, shop.System.Toxiproxy = env.System.Commands, env.System.Env, env.System.Toxiproxy
	env.System, env.Layers, env.ShopURL = shop.System, shop.Layers, shop.URL
	env.Readings = shop.Readings
	env.Description = fmt.Sprintf("the reference shop (%s stack)", access.Stack)
	c.findLayers()
	c.useShop(c.profile.ShopKeys(shop.URL, shop.EdgeURL).Connections(), shopInFlight)
	return nil
}

// joinShop uses a shop that another process serves, with its modelled edge.
func (c *Connector) joinShop(url string) error {
	if url == "" {
		return errors.New("a follower does not start the shop; give it the address of the leader's")
	}
	c.Env.Description = "the reference shop at " + url
	c.useShop(c.profile.ShopKeys(url, "").Connections(), shopInFlight)
	return nil
}

// useShop makes the shop an ordinary target with ordinary signals.
func (c *Connector) useShop(keys profile.Connections, maxInFlight int) {
	config := *keys.Target
	config.MaxInFlight = maxInFlight
	c.Env.TargetConfig, c.signals = &config, keys.Signals
}

// Simulable says why a profile cannot be simulated, if it cannot.
func Simulable(p *profile.Profile) error {
	if p.Shop == nil {
		return p.Locate(problem.At("target", "only the reference shop can be simulated, since nothing is known of what is behind a URL; "+
			"describe your system with shop: in place of target, cache, database and signals, and keep the rest"))
	}
	var problems problem.List
	for i, step := range p.Chaos {
		problems.Add(fmt.Sprintf("chaos.%d", i), step.CheckSimulable())
	}
	if requests := p.ExpectedRequests(); requests > maxSimulated {
		problems.Addf("duration", "%s requests would take days to simulate; shorten the run, or scale the rates and the shop down together", units.Count(int64(requests)))
	}
	problems.Add("", CheckMemory(p, machine.Memory()))
	return p.Locate(problems.Err())
}

// Simulated assembles the shop's models on a virtual clock, for a profile that is Simulable.
func Simulated(virtual *clock.Virtual, p *profile.Profile) (*run.Environment, error) {
	shop, err := stack.Model(virtual, ShopOptions(p))
	if err != nil {
		return nil, p.Locate(err)
	}
	c := newConnector(p, virtual)
	c.useShop(p.Connections, simulatedInFlight)
	env := c.Env
	env.System, env.Layers, env.Description, env.Simulated = shop.System, shop.Layers, "the reference shop's models", true
	env.Readings = shop.Shop.Readings
	env.Target, err = shop.Target(virtual, env.TargetConfig, c.inputs)
	if err != nil {
		return nil, p.Locate(problem.Under("target", err))
	}
	return env, c.openDeclaredSignals(signals.Systems{Page: shop.Metrics(virtual)})
}
