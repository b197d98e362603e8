name: spread
seed: 7
duration: 6s
target:
  url: ${env:URL}
  headers: {Authorization: "Bearer ${env:TOKEN}"}
  reads:
    item: {path: "/items/${id}", value: {json: cents}}
    stored: {path: "/stored/${id}", value: {json: cents}}
    index: {path: "/index/${id}"}
  writes:
    price: {method: PUT, path: "/items/${id}", body: '{"cents": ${value}}', seen_by: [item], restore_from: stored}
keys: {file: skus.csv, column: sku}
cache: {url: "${env:CACHE}", disposable: true}
workloads:
  - {name: browse, type: zipf, read: item, rate: 50/s}
  - {name: watch, type: hot-key, key: sku-1, read: item, rate: 30/s, arrivals: even}
  - {name: change, type: write, key: sku-1, at: 500ms}
  - {name: crawl, type: scan, read: index, rate: 50/s, arrivals: even, at: 2s}
chaos:
  - {name: wipe, type: flush, at: 200ms}
  - {name: squeeze, type: limit-memory, memory: 1mb, policy: allkeys-lru, at: 1s, for: 2s}
assertions:
  - {metric: stale_window, max: 1s}
  - {metric: error_ratio, max: 0%}
