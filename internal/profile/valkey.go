package profile

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/template"
	"github.com/cachedrill/cachedrill/internal/driver"
	"github.com/cachedrill/cachedrill/internal/driver/drivers"
	"github.com/cachedrill/cachedrill/internal/metric"
)

// TargetIsCache reports whether the load goes straight to a cache, with no application in front of it.
func (p *Profile) TargetIsCache() bool { return p.targetIsCache }

// resolveTarget makes a target that is a cache the profile's cache too, unless that names a server of its own.
func (p *Profile) resolveTarget() error {
	if p.Target == nil || p.Shop != nil {
		return nil
	}
	if p.Database != nil && p.Database.Primary != "" && p.Database.Value != "" {
		p.Target.UseDatabase()
	}
	url, err := template.Expand(p.Target.URL, p.Secrets().Env)
	if err != nil && len(p.Target.Reads) == 0 {
		return problem.Under("target.url", err)
	}
	p.targetIsCache = drivers.IsCache(url)
	if !p.targetIsCache {
		return problem.Under("target", p.Target.ResolveService())
	}
	if err := p.Target.ResolveCache(p.Secrets().Env); err != nil {
		return problem.Under("target", err)
	}
	if err := drivers.Cache(url).Check(driver.CacheConfig{URL: url, TLS: p.Target.TLS}); err != nil {
		return problem.Under("target", err)
	}
	p.Cache = cmp.Or(p.Cache, &cacheBlock{})
	if p.Cache.URL == "" && p.Cache.Sentinel == nil {
		p.Cache.URL, p.Cache.TLS = p.Target.URL, cmp.Or(p.Cache.TLS, p.Target.TLS)
	}
	p.Cache.Key = cmp.Or(p.Cache.Key, p.Target.Key)
	for i := range p.Workloads {
		// A logged key has the template's text in it already.
		if w := &p.Workloads[i]; isReplay(*w) && w.Pattern == "" && p.Target.Key != "${id}" && !strings.Contains(p.Target.Key, "${env:") {
			w.Pattern = p.Target.Key
		}
	}
	return p.refuseHTTPOnly()
}

// refuseHTTPOnly refuses what means something only with an application in front of the cache.
func (p *Profile) refuseHTTPOnly() error {
	var problems problem.List
	refuse := func(key string, given bool, why string) {
		if given {
			problems.Addf(key, "%s", why)
		}
	}
	const noVisitors = "a Valkey target has no visitors to tell apart; remove this, or target the service in front of the cache"
	refuse("personas", len(p.Personas) > 0, noVisitors)
	for i, w := range p.Workloads {
		key := fmt.Sprintf("workloads.%d.", i)
		refuse(key+"personas", len(w.Personas) > 0, noVisitors)
		refuse(key+"client", w.Client != "", noVisitors)
		refuse(key+"query", len(w.Query) > 0, "a GET to Valkey has no query; remove this")
		refuse(key+"read_back", w.ReadBack != "", "a cache may drop an entry, so a miss after a write proves nothing; remove this, and bound stale_window")
		refuse(key+"absent", w.Absent && w.Writes(), "any of the keys can be written, and is removed again if it had no entry; remove this, and list the id under keys")
	}
	for i, a := range p.Assertions {
		_, isSignal := p.Signals[a.Metric]
		if !isSignal && metric.Named(a.Metric).NeedsApplication {
			problems.Addf(fmt.Sprintf("assertions.%d.metric", i), "%s judges an application, and the target is the cache itself; bound hit_ratio, error_ratio or stale_window", a.Metric)
		}
	}
	return problems.Err()
}
