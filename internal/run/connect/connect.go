// Package connect opens the clients that reach a profile's system, within what the user allowed.
package connect

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/command"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/driver/drivers"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/exchanges"
	"github.com/cachedrill/cachedrill/internal/run/writes"
	"github.com/cachedrill/cachedrill/internal/shop/stack"
	"github.com/cachedrill/cachedrill/internal/system/cachepool"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/internal/system/layers"
	"github.com/cachedrill/cachedrill/internal/system/netprobe"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/internal/system/toxiproxy"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/workloads"
)

// Access says how to reach a profile's system in real time.
type Access struct {
	Permissions Permissions
	// Stack is what a shop profile runs on.
	Stack stack.Kind
	// Say is told of each slow step.
	Say func(string)
	// Share is this worker's part of a run on many. Workers other than 0 connect only to the target.
	Share workloads.Share
	// Listen is where the shop is served, as IP:PORT. The default is a free loopback port.
	Listen string
	// ShopAt is the URL of a shop that runs elsewhere, to be used in place of starting one.
	ShopAt string
	// Track, if set, is told when each command begins and ends.
	Track func(pid int, ended bool)
	// History is shared by the runs of a command that makes several.
	History *writes.History
	// Exchanges, if set, is shown the target's requests.
	Exchanges *exchanges.Log
	// KeepAsIs has Undo accept each key as it is, unless it holds a value that the run wrote.
	KeepAsIs bool
}

// Connector opens a profile's clients into Env, each when it is first asked for. The caller checks the permissions.
type Connector struct {
	Env *run.Environment

	profile *profile.Profile
	inputs  target.Inputs
	signals map[string]signals.Config
}

// New returns a Connector that has opened nothing yet.
func New(p *profile.Profile, access Access) *Connector {
	c := newConnector(p, clock.NewReal())
	c.Env.Today, c.Env.Share, c.Env.Say, c.Env.History = time.Now(), access.Share, access.Say, access.History
	c.Env.System.Env, c.Env.System.Toxiproxy = p.Secrets().Env, toxiproxy.Client{}
	if access.Permissions.Exec {
		c.Env.System.Commands = &command.Runner{Dir: p.Dir(), Env: p.Secrets().Env, Track: access.Track}
	}
	return c
}

func newConnector(p *profile.Profile, on clock.Clock) *Connector {
	env := &run.Environment{Clock: on, TargetConfig: p.Target, Signals: map[string]signals.Source{}, Ephemeral: p.Ephemeral()}
	env.Assume = func() run.Assumptions { return Assumptions(p, env.System) }
	return &Connector{Env: env, profile: p, inputs: p.TargetInputs(), signals: p.Signals}
}

// Open starts the shop if the profile has one, and opens the clients that the run needs.
func Open(ctx context.Context, p *profile.Profile, access Access) (*run.Environment, error) {
	if err := access.Permissions.Check(p); err != nil {
		return nil, err
	}
	c := New(p, access)
	if access.Exchanges != nil {
		c.Env.Exchanges, c.inputs.Tap = access.Exchanges, access.Exchanges
	}
	c.inputs.Warn, c.inputs.Clock, c.inputs.Part = access.Say, c.Env.Clock, access.Share.Part
	c.inputs.Commands.Track = access.Track
	if err := c.openAll(ctx, access); err != nil {
		return nil, errors.Join(err, c.Env.Close())
	}
	return c.Env, nil
}

func (c *Connector) openAll(ctx context.Context, access Access) error {
	p, leads := c.profile, access.Share.Index == 0
	if p.TargetIsCache() {
		// The cache is the same server. Opening the target first tells a mistake once.
		if err := c.OpenTarget(); err != nil {
			return p.Locate(err)
		}
	}
	var err error
	switch {
	case p.Shop != nil && (!leads || access.ShopAt != ""):
		err = c.joinShop(access.ShopAt)
	case p.Shop != nil:
		err = c.startShop(ctx, access)
	case leads:
		err = p.Locate(errors.Join(problem.Under("cache", c.reachCache()), problem.Under("database", c.reachDatabase())))
	}
	if err != nil {
		return err
	}
	prober := netprobe.New(p.Secrets().Env)
	c.Env.OnClose(prober.Close)
	c.Env.System.Network = prober

	var problems problem.List
	problems.Add("", c.OpenTarget())
	if leads {
		problems.Add("", c.openSignals())
	}
	return p.Locate(problems.Err())
}

// OpenCache connects to the cache, if the profile names one.
func (c *Connector) OpenCache() error {
	system := &c.Env.System
	if system.Cache != nil {
		return nil
	}
	configs, err := c.profile.CacheConfig()
	if configs == nil || err != nil {
		return err
	}
	cache, err := openCache(configs)
	if err != nil {
		return err
	}
	c.Env.OnClose(cache.Close)
	system.Cache, system.CacheDisposable, system.RunLength = cache, configs[0].Disposable, c.profile.Duration
	system.CacheKey, err = c.profile.CacheKey()
	c.findLayers()
	return err
}

func openCache(configs []driver.CacheConfig) (driver.CacheClient, error) {
	if len(configs) == 1 {
		return drivers.Cache(configs[0].URL).Open(configs[0])
	}
	var servers []cachepool.Server
	for _, config := range configs {
		host, port, _ := drivers.Server(config.URL) // the profile has checked it
		servers = append(servers, cachepool.Server{Address: net.JoinHostPort(host, port), Driver: drivers.Cache(config.URL), Config: config})
	}
	return cachepool.Open(servers)
}

// reachCache opens the cache for a run, which needs it to answer.
func (c *Connector) reachCache() error {
	err := c.OpenCache()
	cache, opened := c.Env.System.Cache.(driver.CacheClient)
	if err != nil || !opened {
		return err
	}
	return cache.Reach()
}

// findLayers lets a stale value be traced through whichever servers can show their copy of a key.
func (c *Connector) findLayers() {
	system, sources := c.Env.System, &c.Env.Layers
	if cache, peeks := system.Cache.(driver.EntryPeeker); peeks && system.CacheKey != nil {
		sources.Cache = func(id string) (layers.Content, error) {
			key, err := system.CacheKey(id)
			if err != nil {
				return layers.Content{}, err
			}
			return cache.Peek(key)
		}
	}
	if database, reads := system.Replica.(driver.RowReader); reads {
		sources.Primary, sources.Replica = database.Rows()
	}
}

// OpenTarget opens the client that sends the load.
func (c *Connector) OpenTarget() error {
	env, p := c.Env, c.profile
	if env.Target != nil {
		return nil
	}
	// Workers start at different places in the sequence of jitters.
	options := driver.TargetOptions{Inputs: c.inputs, Seed: p.Seed + uint64(env.Share.Index)<<56}
	if p.TargetIsCache() {
		for _, workload := range p.Workloads {
			options.Written = append(options.Written, workload.WrittenIDs(p.Catalog(), p.Seed)...)
		}
	}
	client, description, err := p.TargetDriver().Open(env.TargetConfig, options)
	if err != nil {
		return problem.Under("target", err)
	}
	env.Target, env.Description = client, cmp.Or(env.Description, p.Secrets().Redact(description))
	env.System.Filler, _ = client.(control.FillerRemover)
	return nil
}

// openSignals comes after the cache has been opened.
func (c *Connector) openSignals() error {
	systems := signals.Systems{Info: func() (driver.NodeStats, error) { return nil, errors.New("this cache has no statistics") }}
	if cache, has := c.Env.System.Cache.(driver.StatsReader); has {
		systems.Info = cache.Stats
	}
	database, _ := c.profile.DatabaseConfig() // OpenDatabase has reported any mistake
	if database != nil {
		systems.Primary, systems.Replica = database.Primary, database.Replica
		systems.SQL, _ = drivers.Database(*database).(driver.SQLReader)
	}
	if c.profile.Shop == nil {
		cache, _ := c.Env.System.Cache.(driver.StatsReader)
		servers, _ := c.Env.System.Replica.(driver.UseReader)
		c.Env.Readings = withLocalServers(signals.NewReadings(cache, servers), c.Env.TargetConfig.URL)
	}
	c.Env.Signals[signals.ShardShare.Name] = signals.NewShardShare(systems) // unless the profile has its own
	return c.openDeclaredSignals(systems)
}

func (c *Connector) openDeclaredSignals(systems signals.Systems) error {
	var problems problem.List
	for _, name := range slices.Sorted(maps.Keys(c.signals)) {
		source, err := c.signals[name].Open(c.profile.Secrets().Env, systems)
		problems.Add("signals."+name, err)
		if err == nil {
			c.Env.Signals[name] = source
		}
	}
	return problems.Err()
}
