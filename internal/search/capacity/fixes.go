package capacity

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cachedrill/cachedrill/internal/fault"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/profile"
	"github.com/cachedrill/cachedrill/internal/resource"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/workloads"
)

// fixes lists the changes that might raise the limit. Those that relieve the resource which ran out are tried first.
func fixes(p *profile.Profile, a Answer) (questions []*question) {
	c := p.Shop
	ranOut := func(resources ...resource.Resource) bool {
		return a.Resource == nil || slices.Contains(resources, *a.Resource)
	}
	add := func(likely bool, name string, set ...string) *question {
		q := &question{topic: aboutOtherFix, name: name, set: set, anchored: true}
		if likely {
			q.topic = aboutLikelyFix
		}
		questions = append(questions, q)
		return q
	}
	resize := func(likely bool, what, path string, from, to int) {
		add(likely, fmt.Sprintf("%s (%d to %d)", what, from, to), fmt.Sprintf("shop.%s=%d", path, to))
	}
	onDatabase, onCache := ranOut(resource.Database), ranOut(resource.Cache, resource.Network)
	resize(onDatabase, "a database replica", "database.replicas", c.Database.Replicas, c.Database.Replicas+1)
	resize(onCache, "a shard", "cache.shards", c.Cache.Shards, c.Cache.Shards+1)
	longer := longerLifetimes(c)
	if len(longer) > 0 {
		add(onDatabase, "lifetimes twice as long", longer...)
	}
	switch {
	case !onDatabase:
	case c.Database.Parallel() < c.Database.Connections:
		resize(true, "more database cores", "database.cores", c.Database.Cores, 2*c.Database.Cores)
	case c.Database.Cores == c.Database.Connections: // either alone would buy nothing
		twice := 2 * c.Database.Cores
		add(true, fmt.Sprintf("more database cores and connections (%d to %d)", c.Database.Cores, twice),
			fmt.Sprint("shop.database.cores=", twice), fmt.Sprint("shop.database.connections=", twice))
	default:
		resize(true, "more connections", "database.connections", c.Database.Connections, 2*c.Database.Connections)
	}
	if c.Workers > 0 && ranOut(resource.Servers) {
		resize(true, "more workers", "workers", c.Workers, 2*c.Workers)
	}
	if c.Cores > 0 && ranOut(resource.Servers) {
		resize(true, "more cores on each server", "cores", c.Cores, 2*c.Cores)
	}
	if c.Workers+c.Cores > 0 && ranOut(resource.Servers) {
		resize(true, "more servers", "servers", c.Servers, c.Servers+(c.Servers+3)/4)
	}
	switch {
	case !onDatabase:
	case c.Cache.Memory > 0:
		add(a.Evicting, "twice the cache's memory", fmt.Sprintf("shop.cache.memory=%db", 2*int64(c.Cache.Memory)))
	case c.Cache.MaxEntries > 0:
		add(a.Evicting, "twice the cache's memory", fmt.Sprintf("shop.cache.max_entries=%d", 2*c.Cache.MaxEntries))
	}
	if c.Cache.Bandwidth > 0 && ranOut(resource.Network) {
		add(true, "twice the bandwidth", "shop.cache.bandwidth="+scaleText(2*float64(c.Cache.Bandwidth))+"B/s")
	}
	if c.Cache.Replicas == 0 && hasStep(p, "kill-shard") {
		add(true, "a replica of each shard", "shop.cache.replicas=1").anchored = false
	}
	for _, d := range defencesFor(p) {
		if d.applies && !slices.Contains(c.Defences, d.name) {
			on := "shop.defences=[" + strings.Join(append(slices.Clip(c.Defences), d.name), ", ") + "]"
			add(ranOut(d.relieves...), d.name, append([]string{on}, d.needs...)...).anchored = false
		}
	}
	return questions
}

func hasStep(p *profile.Profile, types ...string) bool {
	return slices.ContainsFunc(p.Chaos, func(step fault.Step) bool { return slices.Contains(types, step.Type) })
}

func longerLifetimes(c *shop.Config) (set []string) {
	for _, entry := range c.PageEntries() {
		path := "shop.ttl"
		if c.Entries[entry.Name].TTL != nil {
			path = "shop.entries." + entry.Name + ".ttl"
		}
		setting := path + "=" + (2 * time.Duration(entry.TTL)).String()
		if entry.TTL != shop.NoTTL && !slices.Contains(set, setting) {
			set = append(set, setting)
		}
	}
	return set
}

// defence is one that can spare a resource. Those that only keep data right buy no capacity, and are not among them.
type defence struct {
	name string
	// applies is set if the profile has the traffic or the fault that it is for.
	applies bool
	// relieves has the resources for which it is a likely fix.
	relieves []resource.Resource
	// needs has the overrides that go with it.
	needs []string
}

func defencesFor(p *profile.Profile) []defence {
	database, cache := []resource.Resource{resource.Database}, []resource.Resource{resource.Cache, resource.Network}
	expires := len(longerLifetimes(p.Shop)) > 0
	absent := slices.ContainsFunc(p.Workloads, workloads.Workload.AsksForAbsent)
	scans := slices.ContainsFunc(p.Workloads, func(w workloads.Workload) bool { return w.Type == workloads.Scan })
	stalls := hasStep(p, "pause-shard", "kill-shard")
	empties := p.Shop.Warm.Mode == shop.WarmNone || hasStep(p, "flush", "deploy", "kill-shard")
	var hot []string
	for _, w := range p.Workloads {
		if w.Type == workloads.HotKey && w.Key != "" && !w.AsksForAbsent() {
			hot = append(hot, strconv.Quote(w.Key))
		}
	}
	slices.Sort(hot)
	// Capped fills answer with a degraded page what they turn away, which must not pass for capacity.
	fullAnswers := boundsOverride(withCeiling(p.Assertions, metric.DegradedRatio, allBegun(p.Assertions)))
	return []defence{
		{name: "single-flight", applies: true, relieves: database},
		{name: "stale-while-revalidate", applies: expires, relieves: database},
		{name: "local-cache", applies: true, relieves: cache},
		{name: "negative-cache", applies: absent, relieves: database},
		{name: "bloom-filter", applies: absent, relieves: database},
		{name: "scan-bypass", applies: scans, relieves: database},
		{name: "key-splitting", applies: len(hot) > 0, relieves: cache, needs: []string{"shop.key_splitting.keys=[" + strings.Join(slices.Compact(hot), ", ") + "]"}},
		{name: "replica-reads", applies: p.Shop.Cache.Replicas > 0, relieves: cache},
		{name: "leases", applies: true},
		{name: "capped-fills", applies: true, needs: []string{fullAnswers}},
		{name: "jitter", applies: expires},
		{name: "refresh-ahead", applies: expires},
		{name: "xfetch", applies: expires},
		{name: "warming", applies: empties},
		{name: "cache-timeout", applies: stalls},
		{name: "circuit-breaker", applies: stalls},
		{name: "validate-ids", applies: absent && p.Keys != nil && strings.Contains(p.Keys.Format, "snowflake")},
		{name: "rate-limit", applies: absent},
	}
}
