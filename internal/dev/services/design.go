// Package services generates small cached services by seed, each with no bug or one, and knows the truth about them.
// Its test sets cachedrill's verdicts and causes beside that truth. The services share no code with the shop.
package services

import (
	"fmt"
	"math/rand/v2"
	"time"
)

// Bug is what is wrong with a service.
type Bug string

// The bugs. Each is named after what the service does, and not after a cause that cachedrill can give.
const (
	NoBug Bug = "none"
	// InvalidatesNothing has long lifetimes, and ExpiresLate ones of a few times the bound. Neither invalidates.
	InvalidatesNothing Bug = "invalidates-nothing"
	ExpiresLate        Bug = "expires-late"
	LosesSome          Bug = "loses-some-invalidations"
	InvalidatesLate    Bug = "invalidates-late"
	OneServerMisses    Bug = "one-server-misses-invalidations"
	KeepsGzipCopy      Bug = "keeps-gzip-copy"
	KeepsPlainCopy     Bug = "keeps-plain-copy"
	EdgeNotPurged      Bug = "edge-not-purged"
	// EdgePurgedFirst purges the edge while the layer behind it still has the old value.
	EdgePurgedFirst Bug = "edge-purged-first"
	// KeepsOldFill caches what a lagging replica returns.
	KeepsOldFill Bug = "keeps-old-fill"
	// ServesReplica never caches an old row, but serves it for as long as the replica lags.
	ServesReplica Bug = "serves-replica"
	// GarblesValue serves a written row with its version and a price that nobody wrote.
	GarblesValue Bug = "garbles-value"
	// SharesEntry gives two keys one entry.
	SharesEntry Bug = "shares-entry"
	// LosesInPause gives up on an invalidation while the shared cache does not answer.
	LosesInPause Bug = "loses-in-pause"

	// The bugs below show only under a drill of load.

	// LetsHerdThrough drops the hottest key's entry when it expires, and lets each of its readers query.
	LetsHerdThrough Bug = "lets-herd-through"
	HoldsTooFew     Bug = "holds-too-few"
	// LacksKeys has only some of the keys that the profile lists.
	LacksKeys Bug = "lacks-keys"
)

var loadBugs = []Bug{LetsHerdThrough, HoldsTooFew, LacksKeys}

var bugs = []Bug{
	InvalidatesNothing, ExpiresLate, LosesSome, InvalidatesLate, OneServerMisses, KeepsGzipCopy, KeepsPlainCopy,
	EdgeNotPurged, EdgePurgedFirst, KeepsOldFill, ServesReplica, GarblesValue, SharesEntry,
}

// Balancer is how a request finds its server.
type Balancer string

// The balancers. A sticky one chooses once for each connection.
const (
	RoundRobin       Balancer = "round-robin"
	Random           Balancer = "random"
	StickyRoundRobin Balancer = "sticky round-robin"
	StickyRandom     Balancer = "sticky random"
)

// Layer is one level of caching. A TTL of 0 leaves it out.
type Layer struct {
	TTL time.Duration
	// Invalidated says that a write removes the key's copies, Delay after its commit.
	Invalidated bool
	Delay       time.Duration
}

// Design is a service. A read goes through the edge, a server's own cache and the shared cache to the replica.
type Design struct {
	Bug                 Bug
	Servers             int
	Balancer            Balancer
	Edge, Local, Shared Layer
	// Gzip has the edge keep one copy for each encoding.
	Gzip           bool
	QueryTime, Lag time.Duration
	// Versions and HitHeader say what a reply shows beside its value.
	Versions, HitHeader bool
	// SparesWriter takes a client that has just written past every cache, as wikis do. It knows one by its User-Agent.
	SparesWriter bool
	// PurgesAll has a write that is invalidated at all empty the whole layer.
	PurgesAll bool
	// PurgeWaits has a write that invalidates wait for a paused cache, until it gives up or leaves that to a retry.
	PurgeWaits bool
	// ServeTime is what any request takes, and HopTime what each cache that misses adds.
	ServeTime, HopTime time.Duration
	// Noise is the standard deviation of the logarithm of each wait, and Stalls the share of requests that stand still for up to maxStall.
	Noise, Stalls float64
	// Under load the hottest key expires at HotExpires, and takes HotQueryTime to fetch.
	HotExpires, HotQueryTime time.Duration
	// Capacity is the entries that each cache holds, or 0 for any number. Lacks is n if every nth key does not exist.
	Capacity, Lacks int
}

const long = time.Hour

func pick[T any](r *rand.Rand, of ...T) T { return of[r.IntN(len(of))] }

func between(r *rand.Rand, low, high time.Duration) time.Duration {
	return (low + time.Duration(r.Int64N(int64(high-low)))).Round(time.Millisecond)
}

// NewDesign draws a service. Half are sound: however they are read, no value is stale for over half of the bound.
// Of the drill it takes the bound, and which bugs could show at all.
func NewDesign(r *rand.Rand, drill Drill) Design {
	bound := drill.Bound
	d := Design{
		Bug: NoBug, Servers: 1 + r.IntN(4), Balancer: pick(r, RoundRobin, Random, StickyRoundRobin, StickyRandom),
		QueryTime: between(r, time.Millisecond, 20*time.Millisecond), Lag: pick(r, 0, between(r, time.Millisecond, bound/10)),
		Versions: r.IntN(2) == 0, HitHeader: r.IntN(4) > 0, SparesWriter: r.IntN(4) == 0, PurgesAll: r.IntN(8) == 0,
		ServeTime: time.Duration(200+r.IntN(2000)) * time.Microsecond, HopTime: time.Duration(200+r.IntN(3000)) * time.Microsecond,
		PurgeWaits: r.IntN(2) == 0, Noise: 0.3 * r.Float64(), Stalls: pick(r, 0, 0.002, 0.01),
	}
	switch {
	case r.IntN(2) == 0:
	case drill.Load:
		d.Bug = pick(r, loadBugs...)
	case drill.Pause && r.IntN(3) == 0:
		d.Bug = LosesInPause
	default:
		d.Bug = pick(r, bugs...)
	}
	if drill.Load {
		d.PurgesAll, d.Lag = false, d.Lag/4
		d.HotExpires, d.HotQueryTime = between(r, 3*time.Second, 7*time.Second), between(r, 100*time.Millisecond, 600*time.Millisecond)
	}
	// A layer is invalidated after the one behind it, or it could be refilled with the old value.
	delay := pick(r, 0, between(r, time.Millisecond, bound/10))
	layers := []*Layer{&d.Shared, &d.Local, &d.Edge}
	present := 1 + r.IntN(7)
	switch d.Bug {
	case OneServerMisses:
		present, d.Servers = present&1|2, max(d.Servers, 2)
	case KeepsGzipCopy, KeepsPlainCopy, EdgeNotPurged:
		present |= 4
	case EdgePurgedFirst:
		present |= 5
	case SharesEntry, LosesInPause:
		present = 1
	}
	for i, layer := range layers {
		if present&(1<<i) != 0 {
			*layer = Layer{TTL: long, Invalidated: true, Delay: delay}
			delay += between(r, time.Millisecond, 10*time.Millisecond)
		}
	}
	d.Gzip = d.Edge.TTL > 0 && r.IntN(2) == 0
	outermost := d.outermost()
	switch d.Bug {
	case NoBug:
		if r.IntN(4) == 0 && !drill.Load {
			*outermost = Layer{TTL: between(r, bound/10, bound/4)}
		}
	case InvalidatesNothing:
		for _, layer := range layers {
			layer.Invalidated = false
		}
	case ExpiresLate:
		*outermost = Layer{TTL: between(r, 2*bound, 4*bound)}
	case InvalidatesLate:
		outermost.Delay = between(r, bound*3/2, 3*bound)
	case KeepsGzipCopy, KeepsPlainCopy:
		d.Gzip = true
	case EdgeNotPurged:
		d.Edge.Invalidated = false
	case EdgePurgedFirst:
		d.Edge.Delay, d.Shared.Delay = 0, between(r, bound/10, bound/2)
		d.Local = Layer{}
	case KeepsOldFill:
		d.Lag = between(r, bound/10, bound/2)
	case ServesReplica:
		d.Lag = between(r, bound*3/2, 3*bound)
	case HoldsTooFew:
		d.Capacity = Keys/20 + r.IntN(Keys/5)
	case LacksKeys:
		d.Lacks = pick(r, 7, 11, 19)
	}
	return d
}

func (d *Design) outermost() *Layer {
	switch {
	case d.Edge.TTL > 0:
		return &d.Edge
	case d.Local.TTL > 0:
		return &d.Local
	}
	return &d.Shared
}

// Drill is a profile for a service. It is drawn without looking at the bug.
type Drill struct {
	Bound time.Duration
	// Flush empties the shared cache soon after the first write.
	Flush bool
	// ShowsOrigin adds a read route that goes past the edge.
	ShowsOrigin bool
	// Pause has the shared cache stop answering around the first write.
	Pause bool
	// Load warms the caches, and bounds the hit ratio and the queries.
	Load bool
	// Explores leaves out every schedule, and says only what may be done.
	Explores bool
	// checksID and countsEvictions are what a careful user adds.
	checksID, countsEvictions bool
	// writesAgain adds a write to another key, after any fault.
	writesAgain bool
	writes      string
	readRate    int
}

// Keys is the size of every catalog.
const Keys = 400

// The bounds of a drill of load. They hold in each second.
const (
	MinHitRatio = 0.93
	MaxQueries  = 30
)

// hotKey takes half the reads of a drill of load.
const hotKey = 3

// NewDrill draws a profile's load.
func NewDrill(r *rand.Rand) Drill {
	p := Drill{
		Load: r.IntN(5) == 0, checksID: r.IntN(3) == 0, countsEvictions: r.IntN(4) > 0, writesAgain: r.IntN(3) == 0,
		Bound: pick(r, time.Second, 2*time.Second), Flush: r.IntN(6) == 0, ShowsOrigin: r.IntN(2) == 0, readRate: pick(r, 20, 60, 150),
		writes: pick(r,
			"key: k1", "key: k1", fmt.Sprintf("key: k%d", 200+r.IntN(200)), "top: 5", "top: 12, for: 2s", "sample: 8, for: 1s",
			"key: k2, rate: 2/s, arrivals: even, for: 3s", "top: 4, rate: 6/s, for: 3s"),
	}
	p.Pause = !p.Flush && r.IntN(5) == 0
	if p.Load {
		p.Flush, p.Pause, p.readRate, p.writes = false, false, 200, pick(r, "key: k20", "key: k10, rate: 1/s, arrivals: even, for: 3s")
	}
	return p
}

// Profile is the drill as YAML. It takes from the design only what a user would know: the routes, and the fields of a reply.
func (p Drill) Profile(d Design) string {
	fields, versioned := "value: {json: price}", ""
	if d.Versions {
		versioned = ", version: {json: version}"
	}
	cached := fields + versioned
	if d.HitHeader {
		cached += ", hit: {header: X-Cache, equals: HIT}"
	}
	if p.checksID {
		cached += ", id: {json: id}"
	}
	workloads, assertions, rest := p.extras(d)
	editor, stale := "  - {name: editor, type: write, at: 2s, "+p.writes+"}\n", fmt.Sprintf("  - {metric: stale_window, max: %s}\n", p.Bound)
	switch {
	// No service is built to keep its bounds on load through a fault or a stream of writes, so those drills allow neither.
	case p.Explores && p.Load:
		editor, stale, workloads, rest = "", "", "", rest+"explore: {max_rate: 400/s}\n"
	case p.Explores:
		editor, workloads, rest = "  - {name: editor, type: write, top: 12}\n", "", "explore: {max_rate: 200/s}\n"
		if d.Shared.TTL > 0 {
			rest = cacheBlock + "explore: {faults: [flush, pause-shard], max_rate: 200/s}\n"
		}
	}
	origin, seenBy, inFront := "", "page", ""
	if p.ShowsOrigin && d.Edge.TTL > 0 {
		origin, seenBy, inFront = fmt.Sprintf("    origin: {path: \"/origin/${id}\", %s}\n", cached), "page, origin", ", in_front_of: origin"
	}
	return fmt.Sprintf(`duration: 9s
target:
  url: http://service.test
  reads:
    page: {path: "/page/${id}", %s%s}
    stored: {path: "/stored/${id}", %s}
%s  writes:
    price: {method: PUT, path: "/stored/${id}", body: '{"price": ${value}}', seen_by: [%s], restore_from: stored%s}
keys: {count: %d, format: "k${n}"}
workloads:
  - {name: visitors, type: zipf, read: page, rate: %d/s}
%s%sassertions:
%s  - {metric: error_ratio, max: 1%%}
%s%s`, cached, inFront, fields+versioned, origin, seenBy, versioned, Keys, p.readRate, editor, workloads, stale, assertions, rest)
}

const cacheBlock = "cache: {url: \"redis://cache.test\", disposable: true}\n"

// extras are the lines that only some profiles have.
func (p Drill) extras(d Design) (workloads, assertions, rest string) {
	if p.writesAgain {
		workloads = "  - {name: second, type: write, at: 4500ms, key: k30}\n"
	}
	switch {
	case p.Flush && d.Shared.TTL > 0:
		rest = cacheBlock + "chaos: [{name: wipe, type: flush, at: 2600ms}]\n"
	case p.Pause && d.Shared.TTL > 0:
		rest = cacheBlock + "chaos: [{name: hang, type: pause-shard, shard: 0, at: 1500ms, for: 2s}]\n"
	case p.Load:
		workloads += fmt.Sprintf("  - {name: sale, type: hot-key, read: page, key: k%d, rate: %d/s}\n", hotKey, p.readRate)
		assertions = fmt.Sprintf("  - {metric: db_demand, max: %d/s, every: 1s}\n", MaxQueries)
		if d.HitHeader {
			assertions += fmt.Sprintf("  - {metric: hit_ratio, min: %.0f%%, every: 1s}\n", 100*MinHitRatio)
		}
		rest = "signals:\n  db_demand: {scrape: \"http://service.test/metrics\", counter: queries_total}\n"
		if p.countsEvictions {
			rest += "  cache_evictions: {scrape: \"http://service.test/metrics\", counter: evictions_total}\n"
		}
	}
	return workloads, assertions, rest
}
