package shop

import (
	"fmt"

	"github.com/cachedrill/cachedrill/internal/base/units"
)

// MaxProducts is the largest catalog that the shop stocks: start-up touches every product.
const MaxProducts = 2_000_000

// Catalog lists the products that exist. Rank 1 is the most popular.
type Catalog interface {
	Len() int64
	ID(rank int64) string
	Rank(id string) (int64, bool)
}

// CheckCatalog refuses a catalog that the shop cannot stock.
func CheckCatalog(c Catalog) error {
	if c.Len() > MaxProducts {
		return fmt.Errorf("the reference shop stocks at most %s products, not %s; use fewer keys, or a target of your own",
			units.Count(MaxProducts), units.Count(c.Len()))
	}
	return nil
}

// Original is a product before any write. Neighbours differ, so that a mixed-up key shows.
func Original(rank int64) Product {
	return Product{Price: 700 * (1 + (rank-1)%100), Version: 1 + (rank-1)%10}
}
