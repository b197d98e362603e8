package profile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/cachedrill/cachedrill/internal/base/clock"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/driver/drivers"
	"github.com/cachedrill/cachedrill/internal/metric"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/system/cachepool"
)

const maxShards = 1000

// cacheBlock says how to reach the cache, describes it for predictions, or both.
type cacheBlock struct {
	URLs               []string `yaml:"url" doc:"Needed by faults and info signals. A Valkey or Redis server, any node of its cluster, or a Sentinel: redis://user:password@host:6379/0, or rediss:// for TLS. Or memcached://host:11211. A list is a pool of servers that clients shard."`
	driver.CacheConfig `yaml:",inline"`

	TTL        *shop.TTL     `yaml:"ttl" doc:"For predictions: how long an entry lives after its fill, or none."`
	AbsentTTL  time.Duration `yaml:"absent_ttl" doc:"For predictions: how long the cache remembers that a key does not exist. Default 0s."`
	MaxEntries int64         `yaml:"max_entries" doc:"For predictions: how many entries fit in all shards together. Default 0: unlimited."`
	Shards     int           `yaml:"shards" doc:"For predictions: how many shards split the hash slots evenly. Default: the real slot ranges at url."`
}

func (c *cacheBlock) reachable() bool { return c != nil && len(c.URLs) > 0 }

func (c *cacheBlock) validate() error {
	if c == nil {
		return nil
	}
	var problems problem.List
	describes := c.TTL != nil || c.AbsentTTL != 0 || c.MaxEntries != 0 || c.Shards != 0
	if !c.reachable() && (!describes || c.TLS != nil || c.Sentinel != nil) {
		problems.Addf("url", `the key is missing; add url: "redis://HOST:6379" or "memcached://HOST:11211", or only describe the cache, as in ttl: 600s`)
	}
	if len(c.URLs) > maxShards {
		problems.Addf("url", "there are %d servers; keep to %d", len(c.URLs), maxShards)
	}
	if len(c.URLs) > 1 && c.Sentinel != nil {
		problems.Addf("sentinel", "a list in url is a pool, which has no Sentinel; give one Sentinel in url, and the rest under others")
	}
	if c.TTL != nil && *c.TTL <= 0 {
		problems.Addf("ttl", "0s caches nothing; write a longer time, or none for no expiry")
	}
	if c.MaxEntries < 0 {
		problems.Addf("max_entries", "%d is not a size; write a number of entries, or 0 for unlimited", c.MaxEntries)
	}
	if c.Shards < 0 || c.Shards > maxShards {
		problems.Addf("shards", "%d is out of range; write a number from 1 to %d", c.Shards, maxShards)
	}
	return problems.Err()
}

// statedTTL is how long the profile says that the entry with a written value lives, or 0 if it does not or none expires.
func (p *Profile) statedTTL() time.Duration {
	var ttl shop.TTL
	if p.Shop != nil {
		ttl = p.Shop.PageEntries()[0].TTL
	} else if p.Cache != nil && p.Cache.TTL != nil {
		ttl = *p.Cache.TTL
	}
	if time.Duration(ttl) == clock.Forever {
		return 0
	}
	return time.Duration(ttl)
}

// CacheConfig returns the cache block, with its secrets filled in, for each address in its url. Several are a pool.
func (p *Profile) CacheConfig() ([]driver.CacheConfig, error) {
	if !p.Cache.reachable() {
		return nil, nil
	}
	sentinel, err := p.sentinel()
	if err != nil {
		return nil, err
	}
	var configs []driver.CacheConfig
	listed := map[[2]string]bool{}
	for place, url := range p.Cache.URLs {
		config := p.Cache.CacheConfig
		config.Sentinel = sentinel
		config.URL, err = template.Expand(url, p.Secrets().Env)
		err = problem.Under("url", err)
		if err == nil {
			err = drivers.Cache(config.URL).Check(config)
		}
		configs = append(configs, config)
		host, port, _ := drivers.Server(config.URL) // Check has parsed it
		switch {
		case err != nil:
		case drivers.Cache(config.URL) != drivers.Cache(configs[0].URL):
			err = problem.At("url", "this is another kind of server than the first; list only memcached, or only Valkey")
		case listed[[2]string{host, port}]:
			err = problem.At("url", "this server is in the list already; name each once")
		}
		if err != nil && len(p.Cache.URLs) > 1 {
			err = cachepool.AtPlace(place, err)
		}
		if err != nil {
			return nil, err
		}
		listed[[2]string{host, port}] = true
	}
	return configs, nil
}

// sentinel returns the cache's sentinel block with its secrets filled in, or nil if it has none.
func (p *Profile) sentinel() (*driver.Sentinel, error) {
	if p.Cache.Sentinel == nil {
		return nil, nil
	}
	sentinel := *p.Cache.Sentinel
	sentinel.Others = slices.Clone(sentinel.Others)
	var problems problem.List
	expand := func(key string, text *string) {
		var err error
		*text, err = template.Expand(*text, p.Secrets().Env)
		problems.Add("sentinel."+key, err)
	}
	expand("primary", &sentinel.Primary)
	expand("user", &sentinel.User)
	expand("password", &sentinel.Password)
	for i := range sentinel.Others {
		expand("others."+strconv.Itoa(i), &sentinel.Others[i])
	}
	return &sentinel, problems.Err()
}

// CacheKey returns the function that names a key in the cache, or nil if the profile does not say.
func (p *Profile) CacheKey() (func(id string) (string, error), error) {
	if p.Cache == nil || p.Cache.Key == "" {
		return nil, nil
	}
	key, err := template.Compile(p.Cache.Key, template.Plain, template.Scope{Variables: []string{"id"}, Env: p.Secrets().Env})
	return func(id string) (string, error) {
		return string(key.Append(nil, [][]byte{[]byte(id)})), nil
	}, problem.Under("key", err)
}

// Host is a host that a run would contact, and the profile key that names it.
type Host struct{ Name, Key string }

// Hosts lists every host that the profile names. It makes no lookup or connection.
func (p *Profile) Hosts() ([]Host, error) {
	var hosts []Host
	var problems problem.List
	add := func(key string) func([]string, error) {
		return func(names []string, err error) {
			problems.Add(key, err)
			for _, name := range names {
				hosts = append(hosts, Host{name, key})
			}
		}
	}
	add("target")(p.TargetDriver().Hosts(p.Target, p.TargetInputs()))
	caches, _ := p.CacheConfig() // loading has reported any mistake
	for _, cache := range caches {
		add("cache")(drivers.Cache(cache.URL).Hosts(cache))
	}
	if database, err := p.DatabaseConfig(); err == nil && database != nil {
		add("database")(drivers.Database(*database).Hosts(*database))
	}
	for _, name := range p.signalNames() {
		add("signals." + name)(p.Signals[name].Hosts(p.Secrets().Env))
	}
	for key, step := range p.usedSteps() {
		add(key + ".toxiproxy")(step.Hosts(p.Secrets().Env))
		if step.Through != "" {
			add(key + ".through")(p.timedHosts(step.Through))
		}
	}
	return slices.Compact(hosts), problems.Err()
}

func (p *Profile) timedHosts(through string) ([]string, error) {
	address, err := template.Expand(through, p.Secrets().Env)
	if err != nil {
		return nil, err
	}
	_, hosts, err := drivers.ReplyTimer(address, nil)
	return hosts, err
}

// checkTimedFiles checks the files in the addresses through which network faults are confirmed.
func (l *loader) checkTimedFiles() error {
	var problems problem.List
	for i, step := range l.Chaos {
		problems.Add(fmt.Sprintf("chaos.%d.through", i), drivers.CheckFiles(l.expanded(step.Through)))
	}
	return problems.Err()
}

// TargetDriver returns the driver for the target's URL.
func (p *Profile) TargetDriver() driver.Target { return drivers.Target(p.expanded(p.Target.URL)) }

// expanded fills in a text's secrets. It is for callers that leave a missing variable for another check to report.
func (p *Profile) expanded(text string) string {
	text, _ = template.Expand(text, p.Secrets().Env)
	return text
}

// LooksLikeID returns a test of whether a text could be an id: it is among the keys, or has no kind of character that they lack.
func (p *Profile) LooksLikeID() func(text string) bool {
	const sample = 1000
	kind := func(r rune) rune {
		switch {
		case unicode.IsDigit(r):
			return '0'
		case unicode.IsLetter(r):
			return 'a'
		}
		return r
	}
	kinds := map[rune]bool{}
	for rank := range min(p.catalog.Len(), sample) {
		for _, r := range p.catalog.ID(rank + 1) {
			kinds[kind(r)] = true
		}
	}
	return func(text string) bool {
		if !strings.ContainsFunc(text, func(r rune) bool { return !kinds[kind(r)] }) {
			return true
		}
		_, listed := p.catalog.Rank(text)
		return listed
	}
}

// TargetIsCache reports whether the load goes straight to a cache, with no application in front of it.
func (p *Profile) TargetIsCache() bool { return p.targetIsCache }

// resolveTarget makes a target that is a cache the profile's cache too, unless that names a server of its own.
func (l *loader) resolveTarget() error {
	if l.Target == nil || l.Shop != nil {
		return nil
	}
	if l.Database != nil && l.Database.Primary != "" && l.Database.Value != "" {
		l.Target.UseDatabase()
	}
	url, err := template.Expand(l.Target.URL, l.Secrets().Env)
	if err != nil && len(l.Target.Reads) == 0 {
		return problem.Under("target.url", err)
	}
	l.targetIsCache = drivers.IsCache(url)
	if strings.HasPrefix(url, "memcached") {
		return problem.At("target.url", "load cannot go straight to memcached; give the URL of the service in front of it, and put this one in cache.url")
	}
	if !l.targetIsCache {
		return problem.Under("target", l.Target.ResolveService())
	}
	if err := l.Target.ResolveCache(l.Secrets().Env); err != nil {
		return problem.Under("target", err)
	}
	if err := drivers.Cache(url).Check(driver.CacheConfig{URL: url, TLS: l.Target.TLS}); err != nil {
		return problem.Under("target", err)
	}
	l.Cache = cmp.Or(l.Cache, &cacheBlock{})
	if !l.Cache.reachable() && l.Cache.Sentinel == nil {
		l.Cache.URLs, l.Cache.TLS = []string{l.Target.URL}, cmp.Or(l.Cache.TLS, l.Target.TLS)
	}
	l.Cache.Key = cmp.Or(l.Cache.Key, l.Target.Key)
	for i := range l.Workloads {
		// A logged key has the template's text in it already.
		if w := &l.Workloads[i]; isReplay(*w) && w.Pattern == "" && l.Target.Key != "${id}" && !strings.Contains(l.Target.Key, "${env:") {
			w.Pattern = l.Target.Key
		}
	}
	return l.checkDirectTarget()
}

// checkDirectTarget refuses, on a target that is a cache, what means something only with an application in front of it.
func (l *loader) checkDirectTarget() error {
	if !l.targetIsCache {
		return nil
	}
	var problems problem.List
	refuse := func(key string, given bool, why string) {
		if given {
			problems.Addf(key, "%s", why)
		}
	}
	const noVisitors = "a Valkey target has no visitors to tell apart; remove this, or target the service in front of the cache"
	refuse("personas", len(l.Personas) > 0, noVisitors)
	for i, w := range l.Workloads {
		key := fmt.Sprintf("workloads.%d.", i)
		refuse(key+"personas", len(w.Personas) > 0, noVisitors)
		refuse(key+"client", w.Client != "", noVisitors)
		refuse(key+"query", len(w.Query) > 0, "a GET to Valkey has no query; remove this")
		refuse(key+"read_back", w.ReadBack != "", "a cache may drop an entry, so a miss after a write proves nothing; remove this, and bound stale_window")
		refuse(key+"absent", w.Absent && w.Writes(), "any of the keys can be written, and is removed again if it had no entry; remove this, and list the id under keys")
	}
	for i, a := range l.Assertions {
		_, isSignal := l.Signals[a.Metric]
		if !isSignal && metric.Named(a.Metric).NeedsApplication {
			problems.Addf(fmt.Sprintf("assertions.%d.metric", i), "%s judges an application, and the target is the cache itself; bound hit_ratio, error_ratio or stale_window", a.Metric)
		}
	}
	return problems.Err()
}
