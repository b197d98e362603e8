package fault_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/tlsconfig"
	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
	"github.com/cachedrill/cachedrill/internal/system/control"
	"github.com/cachedrill/cachedrill/results"
)

// models are the shop's cache and database, with nobody using them.
type models struct {
	clock    *clock.Virtual
	cache    *model.Cache
	database *model.Database
	system   control.System
}

func newModels(t *testing.T, replicas int) *models {
	var config shop.Config
	config.SetDefaults()
	config.Cache.Replicas = replicas
	m := &models{clock: clock.NewVirtual()}
	m.cache, m.database = model.NewCache(m.clock, config.Cache), model.NewDatabase(m.clock, config.Database, nil)
	m.system = control.System{Cache: m.cache, Processes: m.cache, Replica: m.database, ShopDatabase: m.database, ShopReplicas: m.cache, Commands: runnerIn(t)}
	return m
}

// fill caches some entries on a shard.
func (m *models) fill(shard int) {
	for id := range 200 {
		if key := shop.CacheKey(strings.Repeat("k", id)); model.ShardOf(key, 4) == shard {
			_ = m.cache.Set(key, shop.Entry{Kind: shop.Copy}, time.Hour)
		}
	}
}

// run carries out the steps in a run of a minute, beside someone else.
func (m *models) run(t *testing.T, someoneElse func(), steps ...fault.Step) results.Step {
	t.Helper()
	var last results.Step
	succeed(t, m.clock.Run(func() {
		m.fill(0)
		plan, err := fault.Prepare(steps, m.system)
		if err != nil {
			t.Error(err)
			return
		}
		plan.FollowLoad()
		m.clock.Go(someoneElse)
		plan.Run(m.clock, time.Minute, m.clock.NewEvent(), func(s results.Step) {
			if s.Name == "x" {
				last = s
			}
		})
		m.clock.Sleep(time.Minute) // for someone else to finish
	}))
	return last
}

func (m *models) at(when time.Duration, act func()) func() {
	return func() {
		m.clock.Sleep(when - m.clock.Now())
		act()
	}
}

func wantEndedEarly(t *testing.T, s results.Step, from, to time.Duration, how string) {
	t.Helper()
	wantWithin(t, "ended early", s.EndedEarlyAt, from, to)
	wantProblem(t, s, how)
	if !s.Confirmed || !s.Undone {
		t.Errorf("got %+v", s)
	}
}

func squeeze(at, length time.Duration) fault.Step {
	return with(onShard(step("x", "limit-memory", at, length), 0), func(s *fault.Step) {
		s.Policy = "allkeys-random"
		_ = s.Memory.UnmarshalText([]byte("50%"))
	})
}

func TestFaultThatEndsEarlyIsFoundAndItsTwinIsNot(t *testing.T) {
	const at, length, ended = 5 * second, 25 * second, 13 * second
	for how, c := range map[string]struct {
		step fault.Step
		end  func(*models)
	}{
		"recovery_min_apply_delay is now 0s": {lag("x", 200*ms, at, length), func(m *models) { _ = m.database.SetDelay(control.Delay{}) }},
		"replay has been resumed":            {step("x", "pause-replication", at, length), func(m *models) { _ = m.database.SetPaused(false) }},
		"has been restarted":                 {kill("x", 0, at, length), func(m *models) { _ = m.cache.Restart(0) }},
		"is the primary again": {onShard(step("x", "failover", at, length), 0), func(m *models) {
			_ = m.cache.Reinstate(control.Leader{Address: "shard-0/server-0"})
		}},
		"has maxmemory 0": {squeeze(at, length), func(m *models) {
			_ = m.cache.Limit(control.MemoryLimit{Address: "shard-0/server-0", Policy: "allkeys-random"})
		}},
		"receives writes again": {onShard(step("x", "cut-replicas", at, length), 0), func(m *models) { _ = m.cache.CutReplicas(0, false) }},
		"a query takes 50ms": {
			with(step("x", "slow-database", at, length), func(s *fault.Step) { s.QueryTime = 200 * ms }), func(m *models) { m.database.SetQueryTime(50 * ms) },
		},
	} {
		t.Run(how, func(t *testing.T) {
			// With a replica, a killed shard answers again long before its step is over.
			m := newModels(t, 1)
			s := m.run(t, m.at(ended, func() { c.end(m) }), c.step)
			wantEndedEarly(t, s, ended, ended+1200*ms, how)
			if !s.Recovered || s.UndoneAt > ended+2*second {
				t.Errorf("it should be undone at once: %+v", s)
			}
			s = newModels(t, 1).run(t, func() {}, c.step)
			wantClean(t, s)
			wantWithin(t, "the twin is undone", s.UndoneAt, at+length, at+length+10*ms)
		})
	}
}

func TestFaultsOfCommandsAreWatchedOnTheDataPath(t *testing.T) {
	for how, c := range map[string]struct {
		step fault.Step
		set  func(m *models, on bool)
	}{
		"applies commits within 150ms": {lag("x", 200*ms, 5*second, 25*second), func(m *models, on bool) {
			_ = m.database.SetDelay(control.Delay{Length: 200 * ms, Override: on})
		}},
		"applies commits within 501ms": {step("x", "pause-replication", 5*second, 25*second), func(m *models, on bool) { _ = m.database.SetPaused(on) }},
		"answers reads again": {onShard(step("x", "pause-shard", 5*second, 25*second), 0), func(m *models, on bool) {
			m.cache.Resume(0)
			if on {
				_ = m.cache.Pause(0)
			}
		}},
	} {
		// The second is a command that ends its own fault just before the step does.
		for _, ended := range []time.Duration{13 * second, 29500 * ms} {
			m := newModels(t, 0)
			s := m.run(t, func() {
				m.at(5*second+ms, func() { c.set(m, true) })()
				m.at(ended, func() { c.set(m, false) })()
			}, byCommands(c.step, sh("true"), sh("true")))
			if ended < 20*second {
				wantEndedEarly(t, s, ended, ended+2*second, how)
			} else {
				wantClean(t, s)
			}
		}
	}
}

func TestFaultsOnTopOfOthersDoNotEndThem(t *testing.T) {
	wantClean(t, newModels(t, 0).run(t, func() {}, lag("x", 200*ms, second, 20*second), step("top", "pause-replication", 5*second, 5*second)))
	wantClean(t, newModels(t, 0).run(t, func() {}, lag("under", 200*ms, second, 6*second), step("x", "pause-replication", 5*second, 15*second)))
	wantClean(t, newModels(t, 1).run(t, func() {}, onShard(step("x", "cut-replicas", second, 20*second), 0), kill("loss", 0, 3*second, 5*second)))
}

// unsteady is a replica whose setting is misread, or cannot be read, at some times.
type unsteady struct {
	*model.Database
	read func() (control.Delay, error)
}

func (u unsteady) Delay() (control.Delay, error) { return u.read() }

func TestProbesThatFail(t *testing.T) {
	for name, c := range map[string]struct {
		from, to time.Duration
		err      error
		problem  string
	}{
		"misread, now and then":  {from: 10 * second, to: 20 * second},
		"no answer for a while":  {from: 10 * second, to: 20 * second, err: errors.New("busy")},
		"no answer near the end": {from: 27 * second, to: 30 * second, err: errors.New("busy")},
		"no answer any more":     {from: 10 * second, to: 30 * second, err: errors.New("busy"), problem: "it was last seen in force at 9."},
	} {
		t.Run(name, func(t *testing.T) {
			m, probes := newModels(t, 0), 0
			m.system.Replica = unsteady{m.database, func() (control.Delay, error) {
				probes++
				if now := m.clock.Now(); c.from <= now && now < c.to && (c.err != nil || probes%3 > 0) {
					return control.Delay{}, c.err
				}
				return m.database.Delay()
			}}
			s := m.run(t, func() {}, lag("x", 200*ms, 5*second, 25*second))
			wantProblem(t, s, c.problem)
			if s.Confirmed != (c.problem == "") || s.EndedEarlyAt != 0 || !s.Recovered || probes > 60 {
				t.Errorf("after %d probes, got %+v", probes, s)
			}
		})
	}
}

func TestCheckThatStopsSucceeding(t *testing.T) {
	s := with(byCommands(step("x", "exec", second, 4*second), sh("touch down"), sh("rm -f down")), func(s *fault.Step) { s.Check = sh("test -e down") })
	m := newModels(t, 0)
	got := m.run(t, m.at(2*second, func() { _ = os.Remove(filepath.Join(m.system.Commands.Dir, "down")) }), s)
	wantEndedEarly(t, got, 2*second, 2500*ms, "the check no longer succeeds")
	wantClean(t, newModels(t, 0).run(t, func() {}, s))
}

func TestUndoKeepsWhatSomeoneElseChose(t *testing.T) {
	m, theirs := newModels(t, 0), control.Delay{Length: time.Hour, Override: true}
	s := m.run(t, m.at(8*second, func() { _ = m.database.SetDelay(theirs) }), lag("x", 200*ms, 5*second, 25*second))
	wantEndedEarly(t, s, 8*second, 9*second, "someone else has set recovery_min_apply_delay, so it stays at")
	if now, _ := m.database.Delay(); now != theirs {
		t.Errorf("the delay is %+v", now)
	}

	m = newModels(t, 0)
	var before, after control.Node
	s = m.run(t, func() {
		before, _ = m.cache.Primary(0)
		m.at(8*second, func() {
			_ = m.cache.Limit(control.MemoryLimit{Address: before.Address, Bytes: 1 << 30, Policy: "allkeys-random"})
		})()
		m.at(20*second, func() { after, _ = m.cache.Primary(0) })()
	}, squeeze(5*second, 25*second))
	wantEndedEarly(t, s, 8*second, 9200*ms, "stays at maxmemory 1073741824")
	if after.MaxMemory != 1<<30 || after.Policy != before.Policy {
		t.Errorf("want their limit and the policy from before, got %+v", after)
	}

	m = newModels(t, 0)
	m.run(t, func() {
		m.at(8*second, func() { _ = m.database.SetPaused(false) })()
		m.at(15*second, func() { _ = m.database.SetPaused(true) })()
	}, step("x", "pause-replication", 5*second, 25*second))
	if paused, _ := m.database.Paused(); !paused {
		t.Error("the undo ended someone else's pause")
	}
}

func TestShardThatNobodyUsesIsNotConfirmed(t *testing.T) {
	for _, kind := range []string{"kill-shard", "pause-shard", "failover"} {
		s := onShard(step("x", kind, 5*second, 5*second), 1)
		got := newModels(t, 1).run(t, func() {}, s)
		wantProblem(t, got, "shard 1 held none of the workload's entries")
		if got.Confirmed || !got.Recovered {
			t.Errorf("%s: got %+v", kind, got)
		}
		for _, used := range []time.Duration{second, 50 * second} {
			m := newModels(t, 1)
			wantClean(t, m.run(t, m.at(used, func() { m.fill(1) }), s))
		}
	}
}

// remote is a proxy on another machine. Only its server and the load can show who uses it.
type remote struct {
	latency  time.Duration
	atServer control.Clients
}

func (r *remote) Open(string, *tlsconfig.Config) (control.Path, error)    { return r, nil }
func (r *remote) AtProxy(string) control.Clients                          { return control.Unknown }
func (r *remote) AtServer(bool, time.Duration) (control.Clients, error)   { return r.atServer, nil }
func (r *remote) Close()                                                  {}
func (r *remote) CheckProxy(control.Toxic) (control.Proxy, error)         { return control.Proxy{}, nil }
func (r *remote) Changed(control.Toxic, map[string]int64) (string, error) { return "", nil }
func (r *remote) Measure(int, time.Duration) (time.Duration, error)       { return ms + r.latency, nil }
func (r *remote) Remove(toxic control.Toxic) error                        { return r.Add(toxic, "", nil) }

func (r *remote) Add(_ control.Toxic, _ string, attributes map[string]int64) error {
	r.latency = time.Duration(attributes["latency"]) * ms
	return nil
}

func TestLoadShowsWhetherARemoteProxyIsUsed(t *testing.T) {
	for name, c := range map[string]struct {
		every    time.Duration
		took     func(at, latency time.Duration) time.Duration
		atServer control.Clients
		used     bool
	}{
		"every request waits":     {100 * ms, func(_, latency time.Duration) time.Duration { return ms + latency }, control.Unknown, true},
		"one request in 4s":       {4 * second, func(_, latency time.Duration) time.Duration { return ms + latency }, control.Unknown, true},
		"slow to begin with":      {100 * ms, func(_, latency time.Duration) time.Duration { return 700*ms + latency }, control.Unknown, true},
		"a short timeout":         {100 * ms, func(_, latency time.Duration) time.Duration { return ms + min(latency, 50*ms) }, control.Unknown, true},
		"hidden, but connected":   {100 * ms, func(_, _ time.Duration) time.Duration { return ms }, control.Others, true},
		"not used":                {100 * ms, func(_, _ time.Duration) time.Duration { return ms }, control.Unknown, false},
		"not used, and slow":      {100 * ms, func(_, _ time.Duration) time.Duration { return 700 * ms }, control.OnlyUs, false},
		"not used, with a stall":  {100 * ms, func(at, _ time.Duration) time.Duration { return max(ms, 300*ms-(at-7*second).Abs()*3) }, control.Unknown, false},
		"one request in 10 waits": {100 * ms, func(at, latency time.Duration) time.Duration { return ms + latency*max(0, 1-at%second/ms) }, control.Unknown, true},
	} {
		virtual := clock.NewVirtual()
		proxy := &remote{atServer: c.atServer}
		s := step("x", "network", 5*second, 5*second)
		s.Network = fault.Network{Latency: 200 * ms, Toxiproxy: "http://localhost:8474", Proxy: "app", Through: "redis://localhost"}
		plan, err := fault.Prepare([]fault.Step{s}, control.System{Network: proxy, Toxiproxy: proxy})
		succeed(t, err)
		follow := plan.FollowLoad()
		var got results.Step
		succeed(t, virtual.Run(func() {
			virtual.Go(func() {
				for at := c.every; at < 20*second; at += c.every {
					virtual.Sleep(at + ms - virtual.Now())
					var service results.Distribution
					service.Record(c.took(at, proxy.latency), 1)
					follow([]results.Cell{{At: at, Counts: results.Counts{Due: 1, Sent: 1}, Service: service.Histogram()}})
				}
			})
			plan.Run(virtual, 20*second, virtual.NewEvent(), func(s results.Step) { got = s })
		}))
		if got.Confirmed != c.used || !got.Recovered {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestLatencyOfACommandIsWatched(t *testing.T) {
	s := byCommands(step("x", "network", 5*second, 25*second), sh("true"), sh("true"))
	s.Network = fault.Network{Latency: 200 * ms, Through: "redis://localhost"}
	for _, ended := range []time.Duration{13 * second, 30100 * ms} {
		m, path := newModels(t, 0), &remote{atServer: control.Others}
		m.system.Network = path
		got := m.run(t, func() {
			m.at(5*second+ms, func() { path.latency = 200 * ms })()
			m.at(ended, func() { path.latency = 0 })()
		}, s)
		if ended < 20*second {
			wantEndedEarly(t, got, ended, ended+1100*ms, "replies come through as before")
		} else {
			wantClean(t, got)
		}
	}
}
