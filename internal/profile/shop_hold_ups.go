package profile

import "github.com/cachedrill/cachedrill/internal/base/problem"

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
