package profile

import (
	"cmp"
	"fmt"

	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/internal/base/yamldoc"
	"github.com/cachedrill/cachedrill/workloads"
)

// The routes that a shop profile's workloads use unless they name others.
const (
	shopRead   = "product"
	shopWrite  = "price"
	shopCreate = "create"
)

// ShopConnections returns the target and signals keys with which the profile reaches the reference shop at url.
// A run against the shop goes through exactly these, as it would to any other system.
func (p *Profile) ShopConnections(url string) string {
	return p.withExtras(url, fmt.Sprintf(`target:
  url: %[1]s
  reads:
    product:
      path: "/products/${id}"
      headers: {X-Client: "${client}"}
      value: {json: price}
      version: {json: version}
      hit: {header: X-Cache, equals: HIT}
      degraded: {json: degraded, equals: true}
    primary:
      path: "/admin/products/${id}"
      value: {json: price}
      version: {json: version}
    scan:
      path: "/export/products/${id}"
      hit: {header: X-Cache, equals: HIT}
      degraded: {json: degraded, equals: true}
  writes:
    price:
      method: PUT
      path: "/admin/products/${id}"
      body: '{"price": ${value}}'
      version: {json: version}
      seen_by: [product]
      restore_from: primary
    create:
      effect: create
      path: "/admin/products/${id}"
      body: '{"price": ${value}}'
      seen_by: [product]
      restore_from: primary
    delete:
      effect: delete
      path: "/admin/products/${id}"
      seen_by: [product]
      restore_from: primary
signals:
  db_demand: {scrape: "%[1]s/metrics", counter: 'shop_db_demand_total{pool="%[2]s"}'}
  db_qps: {scrape: "%[1]s/metrics", counter: 'shop_db_queries_total{pool="%[2]s"}'}
  db_timeouts: {scrape: "%[1]s/metrics", counter: 'shop_db_timeouts_total{pool="%[2]s"}'}
  cache_errors: {scrape: "%[1]s/metrics", counter: shop_cache_errors_total}
  cache_calls: {scrape: "%[1]s/metrics", counter: shop_cache_operations_total}
  cache_timeouts: {scrape: "%[1]s/metrics", counter: shop_cache_timeouts_total}
  login_writes: {scrape: "%[1]s/metrics", counter: shop_login_writes_total}
  cache_evictions: {scrape: "%[1]s/metrics", counter: shop_cache_evictions_total}
  cache_refused_writes: {scrape: "%[1]s/metrics", counter: shop_cache_refused_writes_total}
  shard_share: {scrape: "%[1]s/metrics", counter: shop_cache_node_operations_total, share_by: node}
`, url, p.Shop.FillSource()))
}

// ReachShopAt points a shop profile at the shop that was started for it.
func (p *Profile) ReachShopAt(url string) error {
	document, err := yamldoc.Parse("the shop's keys", []byte(p.ShopConnections(url)))
	if err != nil {
		return err
	}
	return document.Locate(yamldoc.Decode(document, &p.Connections))
}

// completeShop fills in what the shop stands for.
func (p *Profile) completeShop() error {
	var problems problem.List
	for _, key := range []string{"target", "cache", "database", "signals"} {
		if p.document.Has(key) {
			problems.Addf(key, "the reference shop brings its own; remove either this key or shop")
		}
	}
	problems.Add("shop", p.Shop.Validate())
	if p.Keys == nil && !p.replays() {
		p.Keys = &workloads.Keys{Count: 100_000, Format: "k${n}"}
	}
	for i := range p.Workloads {
		if w := &p.Workloads[i]; w.Writes() && w.Absent {
			w.Write = cmp.Or(w.Write, shopCreate)
		} else if w.Writes() {
			w.Write = cmp.Or(w.Write, shopWrite)
		} else {
			w.Read = cmp.Or(w.Read, shopRead)
		}
	}
	if p.UsesRegion() {
		problems.Add("shop", p.Shop.CheckRegion())
	}
	problems.Add("", p.ReachShopAt("http://127.0.0.1"))
	return problems.Err()
}
