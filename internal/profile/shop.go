package profile

import (
	"cmp"
	"slices"

	"github.com/cachedrill/cachedrill/assertions"
	"github.com/cachedrill/cachedrill/internal/base/problem"
	"github.com/cachedrill/cachedrill/workloads"
)

// The routes that a shop profile's workloads use unless they name others.
const (
	shopRead   = "product"
	shopWrite  = "price"
	shopCreate = "create"
)

// unstartedShop stands for the shop's address in a loaded profile. A run gets the real one from ShopKeys.
const unstartedShop = "http://127.0.0.1"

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
	p.Connections = p.ShopKeys(unstartedShop, "").Connections()
	return problems.Err()
}

// checkHoldUps refuses a stall on a product that the shop does not stock: the race would never happen, and the run would pass.
func (p *Profile) checkHoldUps() error {
	if p.Shop == nil || p.catalog == nil {
		return nil
	}
	var problems problem.List
	check := func(key, id string) {
		if _, exists := p.catalog.Rank(id); id != "" && !exists {
			problems.Addf(key, "%q is not among the keys; name one, such as %q", id, p.catalog.ID(1))
		}
	}
	check("shop.slow_reader.key", p.Shop.SlowReader.Key)
	check("shop.slow_writer.key", p.Shop.SlowWriter.Key)
	return problems.Err()
}

// UsesEdge reports whether a shop profile reads through the edge.
func (p *Profile) UsesEdge() bool { return p.usesRead("edge", "edge-or-error", "browser") }

// UsesRegion reports whether a shop profile reads in the second region.
func (p *Profile) UsesRegion() bool { return p.usesRead("region") }

// usesRead reports whether a workload or an assertion names one of the read routes.
func (p *Profile) usesRead(names ...string) bool {
	inWorkload := func(w workloads.Workload) bool {
		return slices.Contains(names, w.Read) || slices.Contains(names, w.ReadBack)
	}
	inAssertion := func(a assertions.Assertion) bool { return slices.Contains(names, a.Read) }
	return slices.ContainsFunc(p.Workloads, inWorkload) || slices.ContainsFunc(p.Assertions, inAssertion)
}

// ShopConnections is ShopKeys as YAML.
func (p *Profile) ShopConnections(url string) string { return p.ShopKeys(url, "").YAML() }

// WholeShopReach is AllShopKeys as YAML.
func (p *Profile) WholeShopReach(url string) string { return p.AllShopKeys(url, p.edgeURL).YAML() }

// ReachEdgeAt says where the shop's edge is.
func (p *Profile) ReachEdgeAt(url string) { p.edgeURL = url }
