package profile

import (
	"cmp"
	"strings"

	"github.com/cachedrill/cachedrill/internal/shop"
)

// EDGE_PAGE stands for the keys that say where a page is at the edge.
const (
	pageRoute = `
    page:
      path: "/p/${id}"
      value: {json: price}
      version: {json: version}
      hit: {header: X-Cache, equals: HIT}`
	edgeRoute = `
    edge:
      EDGE_PAGE
      in_front_of: page
      value: {json: price}
      version: {json: version}
      hit: nginx`
	browserRoute = `
    browser:
      EDGE_PAGE
      in_front_of: edge
      browser: {count: 200}
      value: {json: price}
      version: {json: version}
      hit: nginx`
	// edgeOrErrorRoute is for a client whose own request earns it an error page.
	edgeOrErrorRoute = `
    edge-or-error:
      EDGE_PAGE
      expect: [200, 400]
      hit: nginx`
	originSignal = `
  origin_fetches: {scrape: "SHOP_URL/metrics", counter: shop_origin_fetches_total}`
)

// UsesEdge reports whether a shop profile reads through the edge.
func (p *Profile) UsesEdge() bool { return usesRead("edge", "edge-or-error", "browser")(p) }

func usesPages(p *Profile) bool {
	return p.UsesEdge() || usesRead("page")(p) || p.Bounds("origin_fetches")
}

// WholeShopReach is ShopReach with the pages and the edge, whether or not the profile reads them.
// Those that it does not read are not said to show its writes.
func (p *Profile) WholeShopReach(url string) string {
	reach := p.ShopConnections(url)
	add := func(after, keys string) { reach = strings.Replace(reach, after, after+keys, 1) }
	if !p.UsesEdge() {
		add("\n  reads:", edgeRoute)
	}
	if !usesPages(p) {
		add("\n  reads:", pageRoute)
		add("\nsignals:", originSignal)
	}
	return strings.ReplaceAll(p.withEdge(reach), "SHOP_URL", url)
}

// ReachEdgeAt says where the shop's edge is, before ShopReach or ReachShopAt. The default is the modelled one.
func (p *Profile) ReachEdgeAt(url string) { p.edgeURL = url }

func (p *Profile) withEdge(reach string) string {
	page := `path: "/p/${id}"`
	if p.Shop.Edge.VersionedURLs {
		page = `path: "/p/${id}/link"` + "\n      follow: {json: href}"
	}
	return strings.ReplaceAll(reach, "EDGE_PAGE", "url: "+cmp.Or(p.edgeURL, "SHOP_URL"+shop.EdgePrefix)+"\n      "+page)
}
