package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/chaos"
	"github.com/cachedrill/cachedrill/internal/clock"
	"github.com/cachedrill/cachedrill/internal/pgctl"
	"github.com/cachedrill/cachedrill/internal/problem"
	"github.com/cachedrill/cachedrill/internal/signals"
	"github.com/cachedrill/cachedrill/internal/stack"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/internal/valkeyctl"
	"github.com/cachedrill/cachedrill/profiles"
	"github.com/cachedrill/cachedrill/workloads"
)

// Access says how to reach a profile's system in real time.
type Access struct {
	Permissions Permissions
	// Stack is what a shop profile runs on.
	Stack stack.Kind
	// Say is told of each slow step.
	Say func(string)
}

// Connect starts the shop if the profile has one, and opens the clients that the run needs.
func Connect(ctx context.Context, p *profiles.Profile, access Access) (*World, error) {
	if err := access.Permissions.Check(p); err != nil {
		return nil, err
	}
	w := &World{Clock: clock.NewReal(), Signals: map[string]signals.Source{}}
	var err error
	if p.Shop != nil {
		err = w.startShop(ctx, p, access)
	} else {
		err = p.Locate(errors.Join(problem.Under("cache", w.openCache(p)), problem.Under("database", w.openDatabase(p))))
	}
	if err == nil {
		err = p.Locate(w.openTarget(p))
	}
	if err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// ShopOptions describes the shop of a shop profile.
func ShopOptions(p *profiles.Profile) stack.Options {
	return stack.Options{
		Shop: *p.Shop, Catalog: p.Catalog(), Seed: p.Seed,
		ReadRate: workloads.SteadyRate(p.Workloads, p.Catalog(), p.Scale()),
	}
}

func (w *World) startShop(ctx context.Context, p *profiles.Profile, access Access) error {
	options := ShopOptions(p)
	options.Progress = access.Say
	shop, err := stack.Start(ctx, access.Stack, options)
	if err != nil {
		return err
	}
	w.onClose(shop.Close)
	w.System, w.Description = shop.System, fmt.Sprintf("the reference shop (%s stack)", access.Stack)
	return p.ReachShopAt(shop.URL)
}

func (w *World) openCache(p *profiles.Profile) error {
	if !slices.ContainsFunc(p.Chaos, func(s chaos.Step) bool { return s.Needs().Cache }) {
		return nil
	}
	config, err := p.CacheConfig()
	if err != nil {
		return err
	}
	cache, err := valkeyctl.Open(*config)
	if err != nil {
		return err
	}
	w.onClose(cache.Close)
	w.System.Cache = cache
	w.System.CacheKey, err = p.CacheKey()
	return err
}

func (w *World) openDatabase(p *profiles.Profile) error {
	config, err := p.DatabaseConfig()
	if config == nil || err != nil {
		return err
	}
	database, err := pgctl.Open(*config)
	if err != nil {
		return err
	}
	w.onClose(database.Close)
	w.System.Replica = database
	w.Signals[signals.DatabaseQueries.Name] = signals.NewCounter(signals.SeriesFunc(database.Queries))
	return nil
}

func (w *World) openTarget(p *profiles.Profile) error {
	var problems problem.List
	client, err := target.NewHTTP(p.Target, p.TargetInputs())
	problems.Add("target", err)
	w.Target = client
	if w.Description == "" {
		w.Description = p.Secrets().Redact(strings.Join(client.Origins(), ", "))
	}
	for name, config := range p.Signals {
		source, err := config.Open(p.Secrets().Env)
		if problems.Add("signals."+name, err); err == nil {
			w.Signals[name] = source
		}
	}
	return problems.Err()
}
