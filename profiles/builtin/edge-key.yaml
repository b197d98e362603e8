version: 1
name: edge-key
description: Tracking parameters split the CDN's cache, so every view reaches the origin
seed: 42
duration: 10s

# A mail goes out whose links carry each subscriber's id. An edge that keys on the query
# string sees a new page in every click. Keyed on the path, it sees one.
#
# Collapsing takes care of the start, when nobody has the page yet: the clicks that come
# during its 300ms of rendering wait for one fetch. It joins only requests with the same
# key, so it is on with --naive too and does nothing there. To see what it adds, try:
#   --set shop.edge.collapse=false
shop:
  warm: all
  pages: {render_time: 300ms}
  edge: {key: {query: false}, collapse: true}

naive:
  shop.edge.key.query: true

keys: {count: 100, format: "k${n}"}

workloads:
  - {name: regulars, type: hot-key, key: k1, read: edge, rate: 50/s}
  - name: mail
    type: hot-key
    key: k7
    read: edge
    at: 3s
    rate: 300/s
    query: {utm_campaign: [flash], sub: "${random}"}

assertions:
  - {metric: origin_fetches, max: 20/s, every: 1s}
  - {metric: hit_ratio, min: 95%}
  - {metric: error_ratio, max: 0.5%}
