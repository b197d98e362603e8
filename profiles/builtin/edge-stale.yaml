version: 1
name: edge-stale
description: The edge's and the browser's lifetimes add up, and then the origin fails
seed: 42
duration: 20s

# The origin shows a new price at once, but nobody tells the edge or the browsers. With
# --naive each keeps a page for 5s. A browser that gets the edge's copy at its last moment
# keeps it 5s more, so the old price is seen for nearly 10s. Then the origin fails, and the
# edge has no leave to serve what it still holds.
#
# Short lifetimes bound the first, and stale-if-error covers the second. Also try:
#   a purge, which lets the edge keep pages for long, but does not reach browsers
#     --set shop.edge.purge=true --set 'shop.pages.cache_control="max-age=1, s-maxage=60"'
#   versioned URLs, which let everyone keep them for long, if the link to them is short-lived
#     --set shop.edge.versioned_urls=true --set 'shop.pages.cache_control="max-age=3600"'
shop:
  warm: all
  defences: [versioned-fill]
  pages:
    cache_control: "public, max-age=1, s-maxage=1, stale-if-error=300"

naive:
  shop.pages.cache_control: "public, max-age=5, s-maxage=5"

keys: {count: 100, format: "k${n}"}

workloads:
  - {name: visitors, type: hot-key, key: k7, read: browser, rate: 100/s}
  - {name: newcomers, type: hot-key, key: k7, read: edge, rate: 50/s}
  - {name: monitor, type: hot-key, key: k7, read: page, rate: 10/s, for: 10s}
  - {name: price-change, type: write, key: k7, at: 500ms}

chaos:
  - {name: outage, type: fail-origin, at: 11s, for: 8s}

assertions:
  - {metric: stale_window, max: 5s}
  - {metric: error_ratio, max: 1%, during: outage}
  # Caching nothing would never be stale.
  - {metric: hit_ratio, workload: newcomers, min: 80%, to: 11s}
  - {metric: error_ratio, max: 1%, except: outage}
