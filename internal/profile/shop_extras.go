package profile

import (
	"slices"
	"strings"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/workloads"
)

// shopExtra is a part of the shop that a profile gets only if it needs it, since
// preflight tries every route and a run samples every signal.
type shopExtra struct {
	needed func(*Profile) bool
	// reads and signals are YAML, indented as in ShopReach. SHOP_URL stands for the shop's address.
	reads, signals string
	// shows names those of its read routes that show the shop's writes.
	shows []string
}

var shopExtras = []shopExtra{
	{needed: usesRead("preview"), reads: `
    preview:
      path: "/preview/${id}?at_least=${version}"
      value: {json: price}
      version: {json: version}
      hit: {header: X-Cache, equals: HIT}
      degraded: {json: degraded, equals: true}`},
	{needed: func(p *Profile) bool { return p.Shop != nil && p.Shop.FollowsStream() }, signals: `
  invalidator_lag: {scrape: "SHOP_URL/metrics", gauge: shop_invalidator_lag_seconds}`},
	{needed: usesPages, reads: pageRoute, signals: originSignal, shows: []string{"page"}},
	{needed: (*Profile).UsesEdge, reads: edgeRoute, shows: []string{"edge"}},
	{needed: usesRead("edge-or-error"), reads: edgeOrErrorRoute},
	{needed: usesRead("browser"), reads: browserRoute, shows: []string{"browser"}},
	{needed: usesRead("listing"), reads: listingRoute, shows: []string{"listing"}},
	{needed: (*Profile).UsesRegion, reads: regionRoute, shows: []string{"region"}},
	// A locked account's answer counts as degraded, so that an assertion can demand it or forbid it.
	{needed: usesRead("login", "wrong-password"), reads: `
    login:
      method: POST
      path: "/logins/${id}"
      body: '{"password": "` + shop.Password + `"}'
      expect: [200, 423]
      hit: {header: X-Cache, equals: HIT}
      degraded: {json: locked, equals: true}
    wrong-password:
      method: POST
      path: "/logins/${id}"
      body: '{"password": "a guess"}'
      expect: [401, 423]`},
}

// usesRead reports whether a workload or an assertion names one of the read routes.
func usesRead(names ...string) func(*Profile) bool {
	return func(p *Profile) bool {
		return slices.ContainsFunc(p.Workloads, func(w workloads.Workload) bool {
			return slices.Contains(names, w.Read) || slices.Contains(names, w.ReadBack)
		}) ||
			slices.ContainsFunc(p.Assertions, func(a assertions.Assertion) bool { return slices.Contains(names, a.Read) })
	}
}

func (p *Profile) withExtras(url, reach string) string {
	const reads, signals, seenBy = "\n  reads:", "\nsignals:", "seen_by: [product"
	for _, extra := range shopExtras {
		if !extra.needed(p) {
			continue
		}
		reach = strings.Replace(reach, reads, reads+extra.reads, 1)
		reach = strings.Replace(reach, signals, signals+extra.signals, 1)
		for _, route := range extra.shows {
			reach = strings.ReplaceAll(reach, seenBy, seenBy+", "+route)
		}
	}
	return strings.ReplaceAll(p.withSettle(p.withEdge(reach)), "SHOP_URL", url)
}
