# The reference shop's sale, for measuring the simulator.
duration: 20m
shop:
  defences: [versioned-fill, single-flight, jitter, negative-cache, capped-fills]
workloads:
  - {name: catalog, type: zipf, rate: 20000/s}
  - {name: sale, type: hot-key, key: k7, rate: 12000/s}
  - {name: price-change, type: write, key: k7, at: 10s}
assertions:
  - {metric: stale_window, max: 1s}
  - {metric: hit_ratio, min: 99%}
  - {metric: db_demand, max: 1000/s, every: 1s}
