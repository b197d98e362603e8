package engine

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/shop/stack"
	"github.com/cachedrill/cachedrill/internal/system/signals"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// memoryWorkers runs a shop profile on several workers in virtual time. Each has a clock with another origin.
type memoryWorkers struct {
	t       *testing.T
	virtual *clock.Virtual
	// delay holds up the last follower's start, and stopAt interrupts the leader.
	delay, stopAt time.Duration

	followers []*Follower
	stops     []*run.Stop
	running   *clock.Group
	late      time.Duration
	targets   []*tappedTarget
}

// tappedTarget notes what one worker sends.
type tappedTarget struct {
	target.Target
	clock               clock.Clock
	reads, writes       int
	lastRead, lastWrite time.Duration
}

func (t *tappedTarget) Do(request *target.Request, reply *target.Reply) {
	if request.Write {
		t.writes, t.lastWrite = t.writes+1, t.clock.Now()
	}
	t.Target.Do(request, reply)
	if !request.Write {
		t.reads, t.lastRead = t.reads+1, t.clock.Now()
	}
}

type absorber struct {
	into   *results.Recorder
	worker int
}

func (a absorber) Write(lines []byte) (int, error) { return len(lines), a.into.Absorb(a.worker, lines) }

func originOf(worker int) time.Duration { return time.Duration(worker) * -time.Hour }

func (m *memoryWorkers) Begin(phase Phase, into *results.Recorder) time.Duration {
	zero := m.virtual.Now() + leadIn
	m.stops, m.running = nil, clock.NewGroup(m.virtual)
	into.Worker(results.Worker{Finished: true})
	for i, follower := range m.followers {
		stop := run.NewStop(m.virtual)
		m.stops = append(m.stops, stop)
		m.running.Go(func() {
			if i == len(m.followers)-1 {
				m.virtual.Sleep(m.delay)
			}
			late, err := follower.Run(phase, zero-originOf(i+1), absorber{into, i + 1}, stop)
			m.late = max(m.late, late)
			if err != nil {
				m.t.Error(err)
			}
			into.Worker(results.Worker{Index: i + 1, StartedLate: late, Finished: true})
		})
	}
	return zero
}

func (m *memoryWorkers) Stop(reason string) {
	for _, stop := range m.stops {
		stop.Fire(reason)
	}
}

func (m *memoryWorkers) Wait() { m.running.Wait() }

func (m *memoryWorkers) env(shop *stack.Modelled, p *profile.Profile, share workloads.Share) *run.Environment {
	w := &run.Environment{Clock: clock.From(m.virtual, originOf(share.Index)), Share: share, TargetConfig: p.Target, Simulated: true, Ephemeral: true}
	inputs := p.TargetInputs()
	inputs.Part, p.Target.MaxInFlight = share.Part, 200_000
	client, err := shop.Target(w.Clock, p.Target, inputs)
	if share.Index == 0 {
		w.System, w.Layers, w.Signals = shop.System, shop.Layers, map[string]signals.Source{}
		for name, config := range p.Signals {
			source, failure := config.Open(p.Secrets().Env, signals.Systems{Page: shop.Metrics(m.virtual)})
			w.Signals[name], err = source, errors.Join(err, failure)
		}
	}
	if err != nil {
		m.t.Fatal(err)
	}
	m.targets = append(m.targets, &tappedTarget{Target: client, clock: m.virtual})
	w.Target = m.targets[share.Index]
	return w
}

func (m *memoryWorkers) run(t *testing.T, workers int, text string, set ...string) (o outcome) {
	t.Helper()
	m.t, m.virtual = t, clock.NewVirtual()
	p := parse(t, text, set...)
	shop, err := stack.Model(m.virtual, connect.ShopOptions(p))
	if err != nil {
		t.Fatal(err)
	}
	all, envs := []*profile.Profile{p}, []*run.Environment{m.env(shop, p, workloads.Share{Of: workers})}
	for i := 1; i < workers; i++ {
		all = append(all, parse(t, text, set...))
		envs = append(envs, m.env(shop, all[i], workloads.Share{Index: i, Of: workers}))
	}
	var file bytes.Buffer
	stop := run.NewStop(m.virtual)
	deadlock := m.virtual.Run(func() {
		var prepared *preflight.PreparedRun
		prepared, err = preflight.Prepare(p, envs[0], stop)
		if err != nil {
			return
		}
		var options Options
		if workers > 1 {
			options.Workers = m
			assignment := Lead(prepared)
			m.followers = make([]*Follower, workers-1)
			for i := range m.followers {
				m.followers[i], err = Follow(all[i+1], envs[i+1], assignment)
				if err != nil {
					return
				}
			}
		}
		if m.stopAt > 0 {
			m.virtual.Go(func() {
				m.virtual.Sleep(m.stopAt)
				stop.Fire("interrupted")
			})
		}
		var outcome Outcome
		outcome, err = Run(prepared, &file, stop, options)
		o.left = outcome.Leftovers
	})
	if deadlock != nil || err != nil {
		t.Fatal(deadlock, err)
	}
	o.Recording, err = results.Read(&file)
	if err != nil {
		t.Fatal(err)
	}
	o.Judgement = assertions.Judge(o.Recording, p.Assertions)
	for _, cell := range o.Cells {
		o.total.Add(cell.Counts)
	}
	return o
}

// summary is what must not depend on the number of workers.
func (o outcome) summary() string {
	due := map[string]int64{}
	for _, cell := range o.Cells {
		due[fmt.Sprint(cell.Workload, "@", cell.At)] += cell.Due
	}
	text := fmt.Sprintln(o.Verdict, o.total.Sent, len(o.Writes), len(o.Steps), o.End.Restored)
	for _, result := range o.Results {
		text += fmt.Sprintln(result.Verdict)
	}
	return text + fmt.Sprint(due)
}

const (
	smallSale = `
duration: 5s
shop: {defences: [versioned-fill, single-flight, negative-cache, capped-fills]}
keys: {count: 100, format: "k${n}"}
workloads:
  - {name: catalog, type: zipf, rate: 150/s}
  - {name: sale, type: hot-key, key: k7, rate: 50/s, stages: [{rate: 100/s, over: 1s}]}
  - {name: bot, type: enumeration, rate: 10/s}
  - {name: change, type: write, key: k7, at: 1s}
  - {name: nightly, type: scan, rate: 100/s, at: 3s}
chaos:
  - {name: lag, type: replica-lag, lag: 200ms, at: 500ms, for: 1s}
  - {name: wipe, type: flush, at: 4s}
assertions:
  - {metric: stale_window, max: 1s}
  - {metric: db_demand, max: 1000/s, every: 1s}
  - {metric: error_ratio, max: 0.1%}
`
	smallPoisoning = `
duration: 2s
shop:
  warm: none
  pages: {cache_control: "public, s-maxage=3", personal: [cart]}
  edge: {key: {cookies: [user]}, collapse: false}
keys: {count: 5, format: "k${n}"}
personas:
  anna: {headers: {Cookie: user=anna}, private: [cart-of-anna]}
  ben: {headers: {Cookie: user=ben}, private: [cart-of-ben]}
workloads:
  - {name: anonymous, type: zipf, read: edge, rate: 20/s}
  - {name: visitors, type: zipf, read: edge, rate: 60/s, personas: [anna, ben]}
assertions: [{metric: leaks, max: 0}]
`
	comingAndGoing = `
duration: 5s
shop: {defences: [versioned-fill]}
keys: {count: 10, format: "k${n}"}
workloads:
  - {name: catalog, type: zipf, rate: 60/s}
  - {name: fans, type: hot-key, key: k11, absent: true, rate: 20/s}
  - {name: launch, type: write, key: k11, absent: true, at: 1s}
  - {name: withdraw, type: write, write: delete, key: k1, at: 3s}
assertions: [{metric: false_absent, max: 0%}, {metric: error_ratio, max: 0%}]
`
	steadyShop = `
duration: 4s
shop: {}
keys: {count: 50, format: "k${n}"}
workloads:
  - {name: reads, type: zipf, rate: 60/s, arrivals: even}
  - {name: change, type: write, key: k7, at: 1s}
assertions: [{metric: error_ratio, max: 0%}]
`
)

func TestThreeWorkersGiveTheTotalsAndVerdictOfOneProcess(t *testing.T) {
	for name, c := range map[string]struct {
		want    assertions.Verdict
		profile string
		set     []string
	}{
		"sale":             {assertions.Pass, smallSale, nil},
		"naive sale":       {assertions.Fail, smallSale, []string{"shop.defences=[]"}},
		"keyed edge":       {assertions.Pass, smallPoisoning, nil},
		"poisoned edge":    {assertions.Fail, smallPoisoning, []string{"shop.edge.key={}"}},
		"keys come and go": {assertions.Pass, comingAndGoing, []string{"shop.defences=[fill-from-primary]"}},
		"late replica":     {assertions.Fail, comingAndGoing, []string{"chaos=[{name: lag, type: replica-lag, lag: 400ms, at: 500ms, for: 2s}]"}},
		"closed loop":      {assertions.Pass, steadyShop, []string{"workloads.reads={name: reads, type: scan, rate: max, connections: 2, at: 3s}", "shop.warm=all"}},
	} {
		t.Run(name, func(t *testing.T) {
			var alone, workers memoryWorkers
			one, three := alone.run(t, 1, c.profile, c.set...), workers.run(t, 3, c.profile, c.set...)
			if three.Verdict != c.want || one.summary() != three.summary() {
				t.Errorf("want %s; one process: %s %+v\nthree workers: %s %+v", c.want, one.summary(), one.Results, three.summary(), three.Results)
			}
			if one.total.FalseAbsent != three.total.FalseAbsent || one.total.Created != three.total.Created {
				t.Errorf("one process counts %+v, and three workers %+v", one.total, three.total)
			}
			leader, follower := workers.targets[0], workers.targets[1]
			if follower.writes > 0 || follower.reads < 20 || leader.writes > 0 && leader.lastWrite < follower.lastRead {
				t.Errorf("a follower must read, never write, and end before the restore: %+v, led by %+v", follower, leader)
			}
		})
	}
}

func TestACopyInAFollowersBrowserIsObserved(t *testing.T) {
	// Only the visit to the second key, which falls to a follower, is of the written one.
	// At an age of 4 its copy outlives the bound, but not the run.
	for age, want := range map[string]assertions.Verdict{"4": assertions.Fail, "2": assertions.Pass} {
		o := new(memoryWorkers).run(t, 3, strings.Replace(abandonedCopies, "AGE", age, 1),
			"workloads.visitors={name: visitors, type: scan, read: browser, rate: 20/s, arrivals: even}", "workloads.edit.key=k2")
		if o.Verdict != want {
			t.Errorf("max-age=%s: got %+v", age, o.Results)
		}
	}
}

func TestAFollowerVouchesForAKeyOnlyUntilItMayBeDeleted(t *testing.T) {
	o := new(memoryWorkers).run(t, 3, comingAndGoing, "shop.defences=[fill-from-primary]",
		"workloads.catalog={name: catalog, type: zipf, exponent: 3, rate: 60/s}")
	var early, late int64
	for _, cell := range o.Cells {
		if cell.At+o.Plan.Tick <= 3*time.Second-maxClockSkew {
			early += cell.Gone
		} else {
			late += cell.Gone
		}
	}
	if warnings := strings.Join(o.Warnings, "\n"); early > 0 || late < 100 || o.total.FalseAbsent > 0 || !strings.Contains(warnings, "only the leader's reads") {
		t.Errorf("%d and then %d reads were of a doubtful key, with %+v and %q", early, late, o.total, warnings)
	}
}

func TestTheLeaderEndsEveryWorkersWarmUp(t *testing.T) {
	var workers memoryWorkers
	o := workers.run(t, 3, steadyShop, "shop.warm=none", "warm_up={until_hit_ratio: 60%}")
	warm := o.Plan.WarmUp.Lasted
	if o.Verdict != assertions.Pass || o.total.Due != 241 || warm < 3*time.Second || warm > 8*time.Second {
		t.Errorf("%s with %d requests after %s", o.Verdict, o.total.Due, warm)
	}
	for i, worker := range workers.targets {
		if extra := float64(worker.reads) - 20*(warm.Seconds()+4); extra < 0 || extra > 10 {
			t.Errorf("worker %d sent %d reads", i, worker.reads)
		}
	}
}

func TestTheLeadersStopReachesItsFollowers(t *testing.T) {
	workers := memoryWorkers{stopAt: 2 * time.Second}
	o := workers.run(t, 3, steadyShop)
	if o.Verdict != assertions.Inconclusive || o.End.Stopped != "interrupted" || o.End.Restored != 1 || o.total.Due > 120 {
		t.Errorf("%s with %d requests, ended as %+v", o.Verdict, o.total.Due, o.End)
	}
}

func TestAnAbortRuleSeesTheFollowersRequests(t *testing.T) {
	// Of the first second's three requests, only the leader's is for a cached key.
	o := new(memoryWorkers).run(t, 3, steadyShop, "shop.warm={top: 1, age: 1s}", "abort=[{metric: hit_ratio, min: 50%}]",
		"workloads=[{name: reads, type: scan, rate: 3/s, arrivals: even}]")
	if !o.End.PastLimit || !strings.Contains(o.End.Stopped, "was 33") {
		t.Errorf("ended as %+v", o.End)
	}
}

func TestALateFollowerSendsNoBurstAndTheRunDoesNotPass(t *testing.T) {
	for delay, lost := range map[time.Duration]int64{leadIn + time.Second: 20, time.Minute: 80} {
		workers := memoryWorkers{delay: delay}
		o := workers.run(t, 3, steadyShop)
		if o.Verdict != assertions.Inconclusive || o.total.Due != 241 || o.total.Lost != lost || workers.late != delay-leadIn {
			t.Errorf("%s late: %s with %+v", workers.late, o.Verdict, o.total)
		}
	}
}

func TestAFollowerReachesTheLeadersShopAndRefusesAnotherPlan(t *testing.T) {
	open := func(access connect.Access, set ...string) (*profile.Profile, *run.Environment) {
		p := parse(t, steadyShop, set...)
		env, err := connect.Open(t.Context(), p, access)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = env.Close() })
		return p, env
	}
	p, env := open(connect.Access{Stack: stack.Embedded, Share: workloads.Share{Of: 2}, Listen: "127.0.0.1:0"})
	prepared, err := preflight.Prepare(p, env, run.NewStop(env.Clock))
	if err != nil {
		t.Fatal(err)
	}
	assignment := Lead(prepared)
	access := connect.Access{Share: workloads.Share{Index: 1, Of: 2}, ShopAt: assignment.ShopAt}
	p, env = open(access)
	if follower, err := Follow(p, env, assignment); err != nil || !follower.prepared.RoutesAnswered() {
		t.Errorf("got %+v, %v", follower, err)
	}
	p, env = open(access, "workloads.change.key=k8")
	if _, err := Follow(p, env, assignment); err == nil || !strings.Contains(err.Error(), "another load") {
		t.Errorf("got %v", err)
	}
}
