// Package connect opens the clients that reach a profile's system, within what the user allowed.
package connect

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/shop/stack"
	"github.com/cachedrill/cachedrill/internal/system/netprobe"
	"github.com/cachedrill/cachedrill/internal/system/pgctl"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/internal/system/valkeyctl"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/internal/target/valkeytarget"
	"github.com/cachedrill/cachedrill/workloads"
)

// shopInFlight is lower than the usual limit, because both ends of each connection to the shop are files of this process.
const shopInFlight = 8000

// Access says how to reach a profile's system in real time.
type Access struct {
	Permissions Permissions
	// Stack is what a shop profile runs on.
	Stack stack.Kind
	// Say is told of each slow step.
	Say func(string)
	// Share is this worker's part of a run on many. Any but worker 0 connects only to the target.
	Share workloads.Share
	// Listen is where the shop is served, as IP:PORT. The default is a free loopback port.
	Listen string
	// ShopAt is the URL of a shop that runs elsewhere, to be used in place of starting one.
	ShopAt string
	// Track, if set, is told when each command begins and ends.
	Track func(pid int, ended bool)
	// History is shared by the runs of a command that makes several.
	History *writes.History
	// KeepAsIs has Undo accept each key as it is, unless it holds a value that the run wrote.
	KeepAsIs bool
}

// Commands is nil unless commands were allowed.
func (a Access) Commands(p *profile.Profile) *command.Runner {
	if !a.Permissions.Exec {
		return nil
	}
	runner := p.Runner()
	runner.Track = a.Track
	return runner
}

// Open starts the shop if the profile has one, and opens the clients that the run needs.
func Open(ctx context.Context, p *profile.Profile, access Access) (*run.Environment, error) {
	if err := access.Permissions.Check(p); err != nil {
		return nil, err
	}
	w := &run.Environment{Clock: clock.NewReal(), Signals: map[string]signals.Source{}, Today: time.Now(), Share: access.Share, Say: access.Say, History: access.History}
	err := p.Locate(OpenValkey(w, p)) // before the cache, which is the same server, so that a mistake is told once
	switch follows := access.Share.Index > 0; {
	case err != nil:
	case p.Shop != nil && (follows || access.ShopAt != ""):
		err = reachShop(w, p, access.ShopAt)
	case p.Shop != nil:
		err = startShop(w, ctx, p, access)
	case !follows:
		err = p.Locate(errors.Join(problem.Under("cache", OpenCache(w, p)), problem.Under("database", OpenDatabase(w, p))))
	}
	if !w.Layers.Any() {
		w.Layers = ServerLayers(w.System)
	}
	w.System.Commands, w.System.Env = access.Commands(p), p.Secrets().Env
	prober := netprobe.New(p.Secrets().Env)
	w.OnClose(prober.Close)
	w.System.Network = prober
	if err == nil {
		inputs := p.TargetInputs()
		inputs.Warn, inputs.Clock, inputs.Part = access.Say, w.Clock, access.Share.Part
		inputs.Commands.Track = access.Track
		err = p.Locate(openTargetWith(w, p, inputs))
	}
	if err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return w, nil
}

// ShopOptions describes the shop of a shop profile.
func ShopOptions(p *profile.Profile) stack.Options {
	return stack.Options{
		Shop: *p.Shop, Catalog: p.Catalog(), Seed: p.Seed, Edge: p.UsesEdge(), Region: p.UsesRegion(),
		ReadRate: workloads.SteadyRate(p.Workloads, p.Catalog(), p.Scale()),
	}
}

func startShop(w *run.Environment, ctx context.Context, p *profile.Profile, access Access) error {
	options := ShopOptions(p)
	options.Progress, options.Listen = access.Say, access.Listen
	if access.Share.Of > 1 && access.Stack == stack.Local && options.Edge {
		return errors.New("the local stack's nginx serves only this machine, so other workers cannot reach it; use --stack embedded")
	}
	shop, err := stack.Start(ctx, access.Stack, options)
	if err != nil {
		return err
	}
	w.OnClose(shop.Close)
	w.Layers, w.ShopURL = shop.Layers, shop.URL
	w.System, w.Description = shop.System, fmt.Sprintf("the reference shop (%s stack)", access.Stack)
	p.ReachEdgeAt(shop.EdgeURL)
	if err := p.ReachShopAt(shop.URL); err != nil {
		return err
	}
	p.Target.MaxInFlight = shopInFlight
	return nil
}

// reachShop points the profile at a shop that another process serves, with its modelled edge.
func reachShop(w *run.Environment, p *profile.Profile, url string) error {
	if url == "" {
		return errors.New("a follower does not start the shop; give it the address of the leader's")
	}
	w.Description = "the reference shop at " + url
	err := p.ReachShopAt(url)
	p.Target.MaxInFlight = shopInFlight
	return err
}

func OpenCache(w *run.Environment, p *profile.Profile) error {
	config, err := p.CacheConfig()
	if config == nil || err != nil {
		return err
	}
	cache, err := valkeyctl.Open(*config)
	if err != nil {
		return err
	}
	w.OnClose(cache.Close)
	w.System.Cache, w.System.CacheDisposable, w.System.RunLength = cache, config.Disposable, p.Duration
	w.System.CacheKey, err = p.CacheKey()
	return err
}

func OpenDatabase(w *run.Environment, p *profile.Profile) error {
	config, err := p.DatabaseConfig()
	if config == nil || err != nil {
		return err
	}
	database, err := pgctl.Open(*config)
	if err != nil {
		return err
	}
	w.OnClose(database.Close)
	w.System.Replica = database
	w.Signals[signals.DatabaseQueries.Name] = signals.NewCounter(signals.SeriesFunc(database.Queries))
	return nil
}

func OpenTarget(w *run.Environment, p *profile.Profile) error {
	return openTargetWith(w, p, p.TargetInputs())
}

func openTargetWith(w *run.Environment, p *profile.Profile, inputs target.Inputs) error {
	if p.Target.IsValkey() {
		if err := OpenValkey(w, p); err != nil || w.Share.Index > 0 {
			return err
		}
		return openSignals(w, p)
	}
	var problems problem.List
	client, err := target.NewHTTP(p.Target, inputs)
	if err == nil {
		err = client.Start()
	}
	problems.Add("target", err)
	w.Target = client
	if w.Description == "" {
		w.Description = p.Secrets().Redact(strings.Join(client.Origins(), ", "))
	}
	if w.Share.Index == 0 {
		problems.Add("", openSignals(w, p))
	}
	return problems.Err()
}

// OpenValkey connects to a Valkey target, unless that has been done or the target is none.
func OpenValkey(w *run.Environment, p *profile.Profile) error {
	if w.Target != nil || p.Shop != nil || !p.Target.IsValkey() {
		return nil
	}
	server, err := p.TargetServer()
	if err != nil {
		return problem.Under("target", err)
	}
	// Workers start at different places in the sequence of jitters.
	options := valkeytarget.Options{Server: server, Env: p.Secrets().Env, Seed: p.Seed + uint64(w.Share.Index)<<56}
	for _, workload := range p.Workloads {
		options.Written = append(options.Written, workload.WrittenIDs(p.Catalog(), p.Seed)...)
	}
	client, err := valkeytarget.Open(p.Target, options)
	if err != nil {
		return problem.Under("target", err)
	}
	w.Target, w.System.Filler, w.Description = client, client, p.Secrets().Redact(client.String())
	return nil
}

// openSignals comes after the cache has been opened.
func openSignals(w *run.Environment, p *profile.Profile) error {
	var problems problem.List
	var systems signals.Systems
	if cache, has := w.System.Cache.(interface {
		Info() (map[string]map[string]string, error)
	}); has {
		systems.Info = cache.Info
	} else {
		systems.Info = func() (map[string]map[string]string, error) { return nil, errors.New("this cache has no INFO") }
	}
	if database, err := p.DatabaseConfig(); err == nil && database != nil {
		systems.Primary, systems.Replica = database.Primary, database.Replica
	}
	w.Signals[signals.ShardShare.Name] = signals.NewShardShare(systems) // unless the profile has its own
	for name, config := range p.Signals {
		source, err := config.Open(p.Secrets().Env, systems)
		problems.Add("signals."+name, err)
		if err == nil {
			w.Signals[name] = source
		}
	}
	return problems.Err()
}
