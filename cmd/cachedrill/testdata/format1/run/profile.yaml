version: 1
name: small-sale
seed: 3
duration: 6s
shop:
  defences: []
  pages: {cache_control: "public, s-maxage=3", personal: [cart]}
  edge: {collapse: false}
keys: {count: 20, format: "k${n}"}
personas:
  anna:
    headers: {Cookie: "[secret]"}
    private: ["[secret]"]
workloads:
  - {name: catalog, type: zipf, read: product, rate: 200/s}
  - {name: anonymous, type: zipf, exponent: 0, read: edge, rate: 20/s, at: 500ms, for: 500ms}
  - {name: visitor, type: scan, read: edge, rate: 20/s, for: 1s, personas: [anna]}
  - {name: price-change, type: write, key: k1, at: 2s}
chaos:
  - {name: lag, type: replica-lag, lag: 200ms, at: 1s, for: 2s}
  - {name: wipe, type: flush, at: 5s}
assertions:
  - {metric: stale_window, read: product, max: 1s}
  - {metric: leaks, max: 0}
  - {metric: db_demand, max: 100/s, every: 1s}
  - {metric: hit_ratio, workload: catalog, min: 50%}
  - {metric: latency, percentile: 99, max: 500ms}
  - {metric: error_ratio, max: 0.1%}
