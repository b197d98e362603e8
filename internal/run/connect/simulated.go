package connect

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/units"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/shop/stack"
	"github.com/cachedrill/cachedrill/internal/system/signals"
)

const (
	// simulatedInFlight stands in for max_in_flight: simulated readers need no sockets,
	// and a collapse has tens of thousands waiting. Each takes about 8 KB.
	simulatedInFlight = 200_000
	// mostSimulated requests take about a day.
	mostSimulated = 50e9
)

// Simulable says why a profile cannot be simulated, if it cannot.
func Simulable(p *profile.Profile) error {
	if p.Shop == nil {
		return p.Locate(problem.At("target", "only the reference shop can be simulated, since nothing is known of what is behind a URL; "+
			"describe your system with shop: in place of target, cache, database and signals, and keep the rest"))
	}
	var problems problem.List
	for i, step := range p.Chaos {
		switch key := fmt.Sprintf("chaos.%d", i); {
		case step.Observe:
			problems.Addf(key+".observe", "nobody else can inject a fault into a simulation; remove this key")
		case len(step.Commands()) > 0:
			problems.Addf(key, "a command cannot act on a simulation; use a fault that the shop models, without run and undo")
		case step.Needs().Network:
			problems.Addf(key, "a simulation has no network for Toxiproxy to act on; use pause-shard or slow-database")
		}
	}
	if requests := p.ExpectedRequests(); requests > mostSimulated {
		problems.Addf("duration", "%s requests would take days to simulate; shorten the run, or scale the rates and the shop down together", units.Count(int64(requests)))
	}
	return p.Locate(problems.Err())
}

func Simulated(virtual *clock.Virtual, p *profile.Profile) (*run.Environment, error) {
	shop, err := stack.Model(virtual, ShopOptions(p))
	if err != nil {
		return nil, p.Locate(err)
	}
	p.Target.MaxInFlight = simulatedInFlight
	w := &run.Environment{
		Clock: virtual, System: shop.System, Signals: map[string]signals.Source{},
		Description: "the reference shop's models", Simulated: true, Layers: shop.Layers,
	}
	w.Target, err = shop.Target(virtual, p.Target, p.TargetInputs())
	if err != nil {
		return nil, p.Locate(problem.Under("target", err))
	}
	systems := signals.Systems{Page: shop.Metrics(virtual)}
	for _, name := range slices.Sorted(maps.Keys(p.Signals)) {
		w.Signals[name], err = p.Signals[name].Open(p.Secrets().Env, systems)
		if err != nil {
			return nil, err
		}
	}
	return w, nil
}
