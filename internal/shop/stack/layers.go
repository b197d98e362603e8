package stack

import (
	"strconv"

	"github.com/cachedrill/cachedrill/internal/shop"
	"github.com/cachedrill/cachedrill/internal/shop/model"
	"github.com/cachedrill/cachedrill/internal/system/layers"
)

// PriceQuery is the shop's database.value.
const PriceQuery = "SELECT price FROM products WHERE id = $1 AND NOT deleted"

func modelledLayers(cache *model.Cache, database *model.Database) layers.Sources {
	row := func(from shop.Role) layers.Source {
		return func(id string) (layers.Content, error) {
			product := database.Peek(from, id)
			return layers.Content{Found: product.Exists(), Texts: []string{strconv.FormatInt(product.Price, 10)}}, nil
		}
	}
	entry := func(id string) (layers.Content, error) {
		held, ttl, err := cache.Peek(shop.CacheKey(id))
		content := layers.Content{Found: held.Kind != shop.Empty, TTL: ttl}
		if held.Kind == shop.Copy && held.Exists() {
			content.Texts = []string{strconv.FormatInt(held.Price, 10)}
		}
		return content, err
	}
	return layers.Sources{Cache: entry, Primary: row(shop.Primary), Replica: row(shop.Replica)}
}
