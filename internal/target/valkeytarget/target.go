// Package valkeytarget sends a run's reads and writes straight to Valkey or Redis, standalone or as a cluster.
//
// It keeps a valkey-go client for each node and routes by itself: the library's cluster client
// returns a batch only when its slowest node has answered, and so would spread one shard's pause to all.
package valkeytarget

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/system/valkeyctl"
	"github.com/cachedrill/cachedrill/internal/target"
	"github.com/cachedrill/cachedrill/results"
)

// Driver is the driver.Target for Valkey and Redis.
type Driver struct{}

// Check implements driver.Target. Config.ResolveCache has checked the rest.
func (Driver) Check(config *target.Config, _ target.Inputs) error { return config.CheckLimits() }

// Hosts implements driver.Target.
func (Driver) Hosts(config *target.Config, inputs target.Inputs) ([]string, error) {
	url, err := template.Expand(config.URL, inputs.Env)
	if err != nil {
		return nil, problem.Under("url", err)
	}
	return valkeyctl.Driver{}.Hosts(driver.CacheConfig{URL: url})
}

// Open implements driver.Target. It connects to every primary. config must have been resolved.
func (Driver) Open(config *target.Config, options driver.TargetOptions) (target.Target, string, error) {
	url, err := template.Expand(config.URL, options.Env)
	if err != nil {
		return nil, "", problem.Under("url", err)
	}
	key, err := config.KeyTemplate(options.Env)
	if err != nil {
		return nil, "", err
	}
	layout, err := valkeyctl.OpenLayout(driver.CacheConfig{URL: url, TLS: config.TLS})
	if err != nil {
		return nil, "", err
	}
	err = checkFrontEnd(layout, config.Fill, len(options.Written) > 0)
	if err != nil {
		layout.Close()
		return nil, "", err
	}
	t := &Target{
		config: config, key: key, written: map[string]bool{}, padding: strings.Repeat(pad, config.Sizes().Max),
		clock: clock.NewReal(), router: newRouter(layout, config.Timeout),
	}
	t.UseMark(newMark())
	for _, id := range options.Written {
		t.written[id] = true
	}
	t.draws.Store(options.Seed)
	t.deadline.Store(&deadline{})
	t.trips.New = func() any { return &trip{Target: t} }
	if t.router.clustered {
		return t, fmt.Sprintf("the Valkey cluster at %s, %d shards", layout.Address(), len(layout.Primaries())), nil
	}
	if layout.Proxy() || layout.Balancer() {
		return t, "Valkey behind the proxy at " + layout.Address(), nil
	}
	return t, "Valkey at " + layout.Address(), nil
}

// checkFrontEnd refuses to store what could not be found again through a proxy or a balancer.
func checkFrontEnd(layout *valkeyctl.Layout, fills, writes bool) error {
	const direct = "or put one of the servers behind it in target.url"
	switch {
	case fills && (layout.Proxy() || layout.Balancer()):
		return problem.At("fill", "the filler could not be removed after the run, as the servers behind %s cannot be scanned through it; remove fill, %s", layout.Address(), direct)
	case writes && layout.Balancer():
		return problem.At("url", "%s leads each connection to one of several servers, so a restore could miss the one that was written; remove the writes, %s", layout.Address(), direct)
	default:
		return nil
	}
}

// Target is a target.Batcher, a target.Cache, a target.Filler and a target.Prober.
type Target struct {
	config *target.Config
	key    template.Template
	// written has the ids that the run writes. They are never filled, since a filler would be a foreign value.
	written map[string]bool
	padding string
	// filler is the run's mark, padded to the largest size.
	filler string
	draws  atomic.Uint64

	clock    *clock.Real
	deadline atomic.Pointer[deadline]
	router   *router
	trips    sync.Pool
}

// Sharded implements target.Batcher.
func (t *Target) Sharded() bool { return t.router.clustered }

// NodeOf implements target.Batcher.
func (t *Target) NodeOf(request *target.Request) int {
	if !t.router.clustered {
		return 0
	}
	trip := t.trips.Get().(*trip)
	defer t.trips.Put(trip)
	trip.names = trip.names[:0]
	return t.router.ownerOf(trip.name(request.ID))
}

// Do implements target.Target. It never fills, so preflight, closing reads and restoring add no entry.
func (t *Target) Do(request *target.Request, reply *target.Reply) {
	if request.Restores && !isOriginal(string(request.Value)) {
		*reply = target.Reply{Fate: results.Unexpected, Cause: "the saved original is damaged", Unsent: true}
		reply.SetClass(target.Refused)
		return
	}
	verb := get
	if request.Write {
		verb = set
	}
	t.doOne(verb, request, reply)
}

// Probe implements target.Prober. It shows no value: that is the user's data, and may be binary.
func (t *Target) Probe(request *target.Request) target.Probe {
	p := target.Probe{Key: string(request.ID), Conclusive: true, Summary: "miss"}
	t.Do(request, &p.Reply)
	switch reply := &p.Reply; {
	case reply.Class() == target.WrongType:
		p.Mistake = problem.At("target", "the entry for %q is no string, and only GET is sent; point key at entries that are strings", p.Key)
	case reply.Unsent, slices.Contains([]string{"error NOAUTH", "error NOPERM", "error reply"}, reply.Cause):
		p.Mistake = problem.At("target.url", "reading %q got: %s", p.Key, reply.Problem())
	case reply.Fate != results.Answered:
		p.Warning = fmt.Sprintf("preflight read %q and got: %s", p.Key, reply.Problem())
	case reply.Hit:
		p.Summary = "hit"
	}
	return p
}

// doOne sends a command alone, and returns it with what it came to.
func (t *Target) doOne(verb verb, request *target.Request, reply *target.Reply) command {
	trip := t.begin()
	defer trip.end()
	trip.add(verb, &target.Exchange{Request: request, Reply: reply})
	trip.commands[0].keepValue = true
	trip.send(t.router.node(t.router.ownerOf(trip.commands[0].key)), trip.pending, false)
	return trip.commands[0]
}

// DoBatch implements target.Batcher. A miss that is filled ends when its fill does.
func (t *Target) DoBatch(node int, batch []target.Exchange) {
	trip := t.begin()
	defer trip.end()
	for i := range batch {
		trip.add(get, &batch[i])
	}
	trip.send(t.router.node(node), trip.pending, false)
	var last time.Duration
	for i := range trip.commands {
		last = max(last, trip.commands[i].ended)
	}
	for i := range batch {
		batch[i].Early = last - trip.commands[i].ended
	}
}

// Close implements target.Target.
func (t *Target) Close() { t.router.close() }

// deadline is shared by the trips that begin close together, since each context costs a timer and allocations.
type deadline struct {
	at     time.Duration
	ctx    context.Context
	cancel context.CancelFunc
}

// contextFrom ends when the timeout has passed since began, or up to 1% later.
func (t *Target) contextFrom(began time.Duration) context.Context {
	timeout := t.config.Timeout
	d := t.deadline.Load()
	if d.at < began+timeout {
		timeout += min(timeout/100, 5*time.Millisecond)
		d = &deadline{at: began + timeout}
		d.ctx, d.cancel = context.WithTimeout(context.Background(), timeout)
		t.deadline.Store(d)
	}
	return d.ctx
}
