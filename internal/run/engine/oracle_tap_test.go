//go:build !race

package engine_test

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/run"
	"github.com/cachedrill/cachedrill/internal/run/connect"
	"github.com/cachedrill/cachedrill/internal/run/engine"
	"github.com/cachedrill/cachedrill/internal/run/preflight"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
	"github.com/cachedrill/cachedrill/workloads"
)

// tap is a poor network between the engine and the shop, and logs all that crosses it.
type tap struct {
	target.Target
	randomRun
	dice  dice
	clock *clock.Virtual
	// zero is when the load starts, and is far off during preflight.
	zero          time.Duration
	reads, writes []string
	log           []*exchange
}

func (t *tap) now() time.Duration { return t.clock.Now() - t.zero }

func (t *tap) delay() {
	if t.jitter > 0 {
		t.clock.Sleep(time.Duration(t.dice.Int64N(int64(t.jitter))))
	}
}

// Inspect serves preflight and the restore. The restore's requests are no evidence, and are left out of the log.
func (t *tap) Inspect(request *target.Request, reply *target.Reply) target.Raw {
	if t.now() >= 0 && len(request.Client) == 0 {
		t.Target.Do(request, reply)
	} else {
		t.Do(request, reply)
	}
	return target.Raw{}
}

func (t *tap) Do(request *target.Request, reply *target.Reply) {
	e := &exchange{workload: string(request.Client), key: string(request.ID), write: request.Write, sent: t.now(), arrived: endless}
	t.log = append(t.log, e)
	if e.sent < 0 {
		e.workload = ""
	}
	if e.sent < 0 || request.Via == target.OldestCopy {
		t.Target.Do(request, reply)
	} else {
		t.carry(request, reply, e)
	}
	if t.unversioned && (e.write || t.readsLackVersionsToo) {
		reply.Version = results.Version{}
	}
	e.due, e.ended, e.status, e.timedOut, e.version = e.sent, t.now(), reply.Status, reply.Cause == "timeout", reply.Version.Number
	e.hit, e.hitField, e.degraded = reply.Hit, reply.HitField, reply.Degraded
	if e.write {
		e.route, e.value = t.writes[request.Route], cmp.Or(string(request.Value), absent)
	} else {
		e.route, e.value = t.reads[request.Route], string(reply.Value)
	}
}

func (t *tap) carry(request *target.Request, reply *target.Reply, e *exchange) {
	deliver := func(request *target.Request, reply *target.Reply) {
		e.arrived = t.now()
		t.Target.Do(request, reply)
	}
	cut := t.mishapIn > 0 && t.dice.oneIn(t.mishapIn)
	t.delay()
	switch {
	case cut && e.write && t.dice.oneIn(2):
		late := &target.Request{Route: request.Route, Write: true, ID: []byte(e.key), Rank: request.Rank, Value: bytes.Clone(request.Value)}
		t.clock.Go(func() {
			t.clock.Sleep(600 * ms)
			deliver(late, &target.Reply{})
		})
	case !cut || t.dice.oneIn(2):
		deliver(request, reply)
	}
	t.delay()
	if t.now()-e.sent > t.timeout {
		*reply = target.Reply{Fate: results.TimedOut, Cause: "timeout"}
	} else if cut {
		*reply = target.Reply{Fate: results.Failed, Cause: "connection reset", Err: errors.New("cut")}
	}
}

// errPreflight marks a profile that was refused before any load.
var errPreflight = errors.New("refused by preflight")

// simulate returns the recording of a run, and what truly happened in it.
func (r randomRun) simulate(d dice) (*results.Recording, *chronicle, error) {
	p, virtual := r.profile, clock.NewVirtual()
	p.Target.Timeout = r.timeout
	env, err := connect.Simulated(virtual, p)
	if err != nil {
		return nil, nil, errors.Join(errPreflight, err)
	}
	env.TargetConfig.MaxInFlight = cmp.Or(r.inFlight, env.TargetConfig.MaxInFlight)
	if price := p.Target.Writes["price"]; r.unversioned {
		price.Version = nil
		p.Target.Writes["price"] = price
	}
	for name, route := range p.Target.Reads {
		if r.readsLackVersionsToo {
			route.Version = nil
			p.Target.Reads[name] = route
		}
	}
	t := &tap{Target: env.Target, randomRun: r, dice: d, clock: virtual, zero: time.Hour, reads: p.Target.ReadNames(), writes: p.Target.WriteNames()}
	env.Target = t
	var file bytes.Buffer
	var commits []shop.Change
	deadlock := virtual.Run(func() {
		stop := run.NewStop(virtual)
		var prepared *preflight.PreparedRun
		prepared, err = preflight.Prepare(p, env, stop)
		if err != nil {
			err = errors.Join(errPreflight, err)
			return
		}
		t.zero = virtual.Now() + engine.LeadIn
		_, err = engine.Run(prepared, &file, stop, engine.Options{})
		if err == nil {
			commits, err = env.System.Replica.(shop.Stream).Changes(shop.Primary, 0, shop.StreamRetention)
		}
	})
	if err := errors.Join(deadlock, err, env.Close()); err != nil {
		return nil, nil, err
	}
	recording, err := results.Read(&file)
	if err != nil {
		return nil, nil, err
	}
	c := t.chronicle(recording)
	t.addTruth(c, commits)
	return recording, c, t.addDueTimes(c)
}

// chronicle takes from the recording only the width of a tick and the times of the chaos steps.
func (t *tap) chronicle(recording *results.Recording) *chronicle {
	p := t.profile
	c := &chronicle{
		duration: p.Duration, tick: recording.Plan.Tick, exchanges: t.log, seenBy: p.Target.SeenBy("price"), periods: map[string]period{},
		asksForAbsent: map[string]bool{}, definesHit: map[string]bool{}, comesAndGoes: map[string]bool{}, stocked: map[string]bool{}, truth: map[string][]state{},
	}
	for name, route := range p.Target.Reads {
		c.definesHit[name] = route.Hit != nil
	}
	for _, w := range p.Workloads {
		from, to := w.Span(p.Catalog(), p.Duration, 1)
		c.periods[w.Name], c.asksForAbsent[w.Name] = period{from, to, to}, w.AsksForAbsent()
		if w.Write == "create" || w.Write == "delete" {
			c.comesAndGoes[w.Key] = true
			_, c.stocked[w.Key] = p.Catalog().Rank(w.Key)
		}
	}
	for _, step := range recording.Steps {
		measured := period{step.Began, p.Duration, p.Duration}
		if step.Undone {
			measured.over = step.UndoneAt
		}
		if step.Recovered {
			measured.to = step.RecoveredAt
		}
		c.periods[step.Name] = measured
	}
	return c
}

// addTruth goes by the store's commits. Under write-behind the cache is the truth,
// and takes writes in the order of their arrival.
func (t *tap) addTruth(c *chronicle, commits []shop.Change) {
	add := func(key, value string, since time.Duration) {
		if c.truth[key] == nil {
			c.truth[key] = []state{{absent, -endless}}
			if rank, stocked := t.profile.Catalog().Rank(key); stocked {
				c.truth[key][0].value = strconv.FormatInt(shop.Original(rank).Price, 10)
			}
		}
		c.truth[key] = append(c.truth[key], state{value, since})
	}
	if t.profile.Shop.Design == "write-behind" {
		for _, e := range slices.SortedStableFunc(slices.Values(t.log), func(a, b *exchange) int { return cmp.Compare(a.arrived, b.arrived) }) {
			if e.write && e.arrived != endless && e.status/100 != 4 {
				add(e.key, e.value, e.arrived)
			}
		}
		return
	}
	for _, commit := range commits {
		value := absent
		if commit.Exists() {
			value = strconv.FormatInt(commit.Price, 10)
		}
		add(commit.ID, value, t.now()-commit.Age)
	}
}

// addDueTimes sets the log beside the schedule. What was planned and not sent was dropped.
// Only a write may leave late, by waiting for its key's last one.
func (t *tap) addDueTimes(c *chronicle) error {
	p := t.profile
	unmatched := map[[2]string][]*exchange{}
	for _, e := range t.log {
		unmatched[[2]string{e.workload, e.key}] = append(unmatched[[2]string{e.workload, e.key}], e)
	}
	for _, w := range p.Workloads {
		stream := w.Stream(workloads.Options{Catalog: p.Catalog(), Duration: p.Duration, Seed: p.Seed, Workloads: p.Workloads})
		for next := (workloads.Request{}); !w.ClosedLoop() && stream.Next(&next); {
			id := [2]string{w.Name, string(next.ID)}
			if sent := unmatched[id]; len(sent) > 0 && (sent[0].sent == next.Due || w.Writes() && t.inFlight == 0 && sent[0].sent-next.Due <= t.timeout) {
				sent[0].due, unmatched[id] = next.Due, sent[1:]
				continue
			}
			c.exchanges = append(c.exchanges, &exchange{workload: w.Name, route: cmp.Or(w.Read, w.Write), key: id[1], write: w.Writes(), dropped: true, due: next.Due, sent: endless})
		}
		for id, left := range unmatched {
			if id[0] == w.Name && len(left) > 0 && !w.ClosedLoop() {
				return fmt.Errorf("%+v was sent, but not planned", *left[0])
			}
		}
	}
	return nil
}
