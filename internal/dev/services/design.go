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
)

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
}

const long = time.Hour

func pick[T any](r *rand.Rand, of ...T) T { return of[r.IntN(len(of))] }

func between(r *rand.Rand, low, high time.Duration) time.Duration {
	return (low + time.Duration(r.Int64N(int64(high-low)))).Round(time.Millisecond)
}

// NewDesign draws a service. Half are sound: however they are read, no value is stale for over half of the bound.
func NewDesign(r *rand.Rand, bound time.Duration) Design {
	d := Design{
		Bug: NoBug, Servers: 1 + r.IntN(4), Balancer: pick(r, RoundRobin, Random, StickyRoundRobin, StickyRandom),
		QueryTime: between(r, time.Millisecond, 20*time.Millisecond), Lag: pick(r, 0, between(r, time.Millisecond, bound/10)),
		Versions: r.IntN(2) == 0, HitHeader: r.IntN(4) > 0, SparesWriter: r.IntN(4) == 0, PurgesAll: r.IntN(8) == 0,
	}
	if r.IntN(2) == 0 {
		d.Bug = pick(r, bugs...)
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
	case SharesEntry:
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
		if r.IntN(4) == 0 {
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
	writes      string
	readRate    int
}

// Keys is the size of every catalog.
const Keys = 400

// NewDrill draws a profile's load.
func NewDrill(r *rand.Rand) Drill {
	return Drill{
		Bound: pick(r, time.Second, 2*time.Second), Flush: r.IntN(6) == 0, ShowsOrigin: r.IntN(2) == 0, readRate: pick(r, 20, 60, 150),
		writes: pick(r,
			"key: k1", "key: k1", fmt.Sprintf("key: k%d", 200+r.IntN(200)), "top: 5", "top: 12, for: 2s", "sample: 8, for: 1s",
			"key: k2, rate: 2/s, arrivals: even, for: 3s", "top: 4, rate: 6/s, for: 3s"),
	}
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
	origin, seenBy, inFront := "", "page", ""
	if p.ShowsOrigin && d.Edge.TTL > 0 {
		origin, seenBy, inFront = fmt.Sprintf("    origin: {path: \"/origin/${id}\", %s}\n", cached), "page, origin", ", in_front_of: origin"
	}
	text := fmt.Sprintf(`duration: 9s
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
  - {name: editor, type: write, at: 2s, %s}
assertions:
  - {metric: stale_window, max: %s}
  - {metric: error_ratio, max: 1%%}
`, cached, inFront, fields+versioned, origin, seenBy, versioned, Keys, p.readRate, p.writes, p.Bound)
	if p.flushes(d) {
		text += "cache: {url: \"redis://cache.test\", disposable: true}\nchaos: [{name: wipe, type: flush, at: 2600ms}]\n"
	}
	return text
}

func (p Drill) flushes(d Design) bool { return p.Flush && d.Shared.TTL > 0 }
