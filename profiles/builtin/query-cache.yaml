version: 1
name: query-cache
description: A write updates the product's own entry, but not the cached listings that show it
seed: 42
duration: 10s

# A listing is cached under its query, as in DAX's query cache, and a write knows only the
# product's key. With --naive the product's page shows the new price at once, and its listing
# keeps the old one until it expires. As written, each write gives the listing a new key.
#
# A short lifetime works too, at the price of a query for each listing every second:
#   --naive --set shop.listings.ttl=1s
# Defending the product's own entry does not, however well:
#   --naive --set 'shop.defences=[versioned-fill, change-stream]'
shop:
  ttl: 60s
  warm: all
  listings: {size: 20, ttl: 8s}
  defences: [versioned-listings]

keys: {count: 200, format: "k${n}"}

workloads:
  - {name: catalog, type: zipf, rate: 50/s}
  - {name: browsing, type: zipf, read: listing, rate: 200/s}
  - {name: price-change, type: write, key: k7, at: 2s}

assertions:
  - {metric: stale_window, read: listing, max: 2500ms}
  - {metric: stale_window, read: product, max: 2500ms}
  # Not caching the listings would be fresh too.
  - {metric: hit_ratio, workload: browsing, min: 80%}
  - {metric: error_ratio, max: 1%}
