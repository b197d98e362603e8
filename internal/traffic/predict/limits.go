package predict

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/cachedrill/cachedrill/internal/resource"
	"github.com/cachedrill/cachedrill/workloads"
)

// Hardware is what only Limits needs of a system. A resource whose size is 0 never runs out.
type Hardware struct {
	// MaxOps and Bandwidth, in bytes, are what one cache server does in a second.
	MaxOps, Bandwidth float64
	// ReadReplicas share each shard's lookups with its primary.
	ReadReplicas int
	// Replicas is how many database servers share the Ceiling.
	Replicas int
	// Workers and Cores are those of all the app Servers together.
	Servers, Workers, Cores int
	// PageTime is a server's own work on a page, and RoundTrip a call to the cache.
	PageTime, RoundTrip time.Duration
	// Fillers is how many queries for one key can run at once, or 0 for one for each reader.
	// It is the servers' number with single-flight. FillersIfLost holds while the key's shard is down.
	Fillers, FillersIfLost int
	// LocalTTL is how long each server answers from its own copy of a hit.
	LocalTTL time.Duration
}

// Loss is what a system has to do without. The zero value is a healthy system.
type Loss struct {
	// Shards are down, and their reads go to the database.
	Shards []int
	// Replicas counts the database replicas that are down.
	Replicas int
	// Cold is the first second of an empty cache.
	Cold bool
}

// Healthy reports whether nothing is lost.
func (l Loss) Healthy() bool { return len(l.Shards) == 0 && l.Replicas == 0 && !l.Cold }

// Limit is the scale at which a resource runs out.
type Limit struct {
	Resource resource.Resource
	// Part names the shard that runs out first, for the cache and the network, or the servers' cores.
	Part  string
	Scale float64
	Loss  Loss
}

// The scales between which limits are sought. One below is given as the lowest, and one above is left out.
const (
	minScale, maxScale = 1e-4, 1e4
	scalePrecision     = 0.001
)

// Traffic is a load divided among a system's shards, which takes most of the time of finding its limits.
type Traffic struct {
	system System
	pages  float64
	shards []traffic
	// idle has the shards' characteristic times at each scale that has been tried. They are the slow part.
	idle map[float64][]float64
}

// NewTraffic takes the load at scale 1.
func NewTraffic(load Load, catalog *workloads.Catalog, system System) *Traffic {
	system = system.filledIn()
	t := &Traffic{system: system, pages: load.Rate(), idle: map[float64][]float64{}}
	for _, asked := range spread(load, catalog, system) {
		t.shards = append(t.shards, asked.coarse())
	}
	return t
}

// coarse joins groups whose rates are within a fifth. It keeps their total, so the error is under 0.5%.
func (t traffic) coarse() traffic {
	const tolerance = 0.2
	joined, least := traffic{novel: t.novel}, 0.0
	for _, g := range t.groups {
		last := len(joined.groups) - 1
		if last < 0 || joined.groups[last].kind != g.kind || g.rate < least || g.rate > least/(1-tolerance) {
			joined.groups, least = append(joined.groups, g), g.rate*(1-tolerance)
			continue
		}
		into := &joined.groups[last]
		into.keys += g.keys
		into.rate += (g.rate - into.rate) * g.keys / into.keys
	}
	return joined
}

func (t traffic) scaled(scale float64) traffic {
	t.groups, t.novel = slices.Clone(t.groups), slices.Clone(t.novel)
	for _, list := range [][]group{t.groups, t.novel} {
		for i := range list {
			list[i].rate *= scale
		}
	}
	return t
}

// BusiestShard is the one that gets the most lookups.
func (t *Traffic) BusiestShard() int {
	lookups := make([]float64, len(t.shards))
	for i, s := range t.shards {
		for _, g := range s.groups {
			lookups[i] += g.keys * g.rate
		}
	}
	return slices.Index(lookups, slices.Max(lookups))
}

// Limits gives the scale at which each resource runs out, if the others do not first. The lowest comes first.
func (t *Traffic) Limits(loss Loss) (limits []Limit) {
	for _, r := range resource.All() {
		spent := func(scale float64) bool { return t.Use(scale, loss)[r].Used >= 1 }
		if !t.system.limits(r) || !spent(maxScale) {
			continue
		}
		scale := bisect(minScale, maxScale, scalePrecision, spent)
		limits = append(limits, Limit{Resource: r, Part: t.Use(scale, loss)[r].Part, Scale: scale, Loss: loss})
	}
	SortLimits(limits)
	return limits
}

// SortLimits puts the lowest first.
func SortLimits(limits []Limit) {
	slices.SortStableFunc(limits, func(a, b Limit) int { return cmp.Compare(a.Scale, b.Scale) })
}

func (s System) limits(r resource.Resource) bool {
	sizes := map[resource.Resource]float64{resource.Database: s.Ceiling, resource.Cache: s.MaxOps, resource.Network: s.Bandwidth, resource.Servers: float64(s.Workers + s.Cores)}
	return sizes[r] > 0
}

// Use is the demand on each resource whose size is known, as a share of it. It may be above 1.
func (t *Traffic) Use(scale float64, loss Loss) map[resource.Resource]resource.Share {
	system, shares := t.system, map[resource.Resource]resource.Share{}
	offer := func(r resource.Resource, part string, demand, size float64) {
		if system.limits(r) && demand > 0 && demand/size > shares[r].Used {
			shares[r] = resource.Share{Part: part, Used: demand / size}
		}
	}
	var work, waiting float64
	for i, s := range t.at(scale, loss) {
		d, name := system.demandOn(s, slices.Contains(loss.Shards, i), loss.Cold), "shard-"+strconv.Itoa(i)
		offer(resource.Cache, name, d.calls, system.MaxOps)
		offer(resource.Network, name, d.bytes, system.Bandwidth)
		work, waiting = work+d.work, waiting+d.waiting
	}
	replicas := max(system.Replicas, 1)
	offer(resource.Database, "", work, system.Ceiling*float64(max(replicas-loss.Replicas, 0))/float64(replicas))
	if system.Workers > 0 {
		offer(resource.Servers, "", t.pages*scale*(system.PageTime+system.RoundTrip).Seconds()+waiting, float64(system.Workers))
	}
	if system.Cores > 0 {
		offer(resource.Servers, resource.Cores, t.pages*scale*system.PageTime.Seconds(), float64(system.Cores))
	}
	return shares
}

// at is the shards in their steady state at a scale.
func (t *Traffic) at(scale float64, loss Loss) []shard {
	shards := make([]shard, len(t.shards))
	idle, known := t.idle[scale]
	for i, asked := range t.shards {
		shards[i] = shard{traffic: asked.scaled(scale), idle: math.Inf(1)}
		switch {
		case loss.Cold:
		case known:
			shards[i].idle = idle[i]
		default:
			shards[i] = shards[i].within(t.system.room())
			idle = append(idle, shards[i].idle)
			t.idle[scale] = idle
		}
	}
	return shards
}

// demand is what one shard's keys ask of the system in a second.
type demand struct {
	// calls and bytes are on the shard's primary.
	calls, bytes float64
	// work is in the Ceiling's queries, and waiting is the workers that wait for a fill.
	work, waiting float64
}

func (s System) demandOn(on shard, lost, cold bool) (d demand) {
	nodes := float64(s.ReadReplicas + 1)
	for _, g := range on.novel {
		d.work += g.rate * g.cost
		d.waiting += g.rate * g.queryTime
		if !lost {
			d.calls += g.rate
		}
	}
	for _, g := range on.groups {
		if lost {
			// Nothing is stored, so each filler sends one query after another, for all the readers that came meanwhile.
			queries := g.rate
			if s.FillersIfLost > 0 {
				queries /= 1 + g.rate*g.queryTime/float64(s.FillersIfLost)
			}
			d.work += g.keys * queries * g.cost
			d.waiting += g.keys * g.rate * g.queryTime
			continue
		}
		// A key's cycle is a wait for a reader, a fill during which others miss too, and a lifetime.
		fill := g.queryTime + s.RoundTrip.Seconds()
		cycles := 1 / (1/g.rate + fill + lifetime(g.rate, g.ttl, on.idle))
		if cold {
			cycles = max(cycles, -math.Expm1(-g.rate))
		}
		misses, queries := min(cycles*(1+g.rate*fill), g.rate), min(cycles*s.queriesInFill(g.rate*fill), g.rate)
		hits := g.rate - misses
		if s.LocalTTL > 0 {
			hits /= 1 + hits*s.LocalTTL.Seconds()/float64(s.Servers)
		}
		// A miss on a replica is asked again of the primary.
		d.calls += g.keys * (hits/nodes + misses)
		d.bytes += g.keys * hits / nodes * g.sent
		if g.ttl > 0 {
			d.calls += g.keys * queries
		}
		if g.queried() {
			d.work += g.keys * queries * g.cost
			d.waiting += g.keys * misses * fill
		}
	}
	return d
}

// queriesInFill counts the queries of one fill, during which so many other readers miss.
func (s System) queriesInFill(others float64) float64 {
	if s.Fillers == 0 {
		return 1 + others
	}
	// Each of the other fillers sends one if any of those readers comes to it.
	fillers := float64(s.Fillers)
	return 1 - (fillers-1)*math.Expm1(-others/fillers)
}
