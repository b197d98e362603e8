version: 1
name: flash-sale
description: A sale on one product meets a price change, replica lag, a dead shard and a flush
seed: 42
duration: 40s

# --naive switches the defences off. Without versioned fills a read refills the old
# price from the lagging replica, and without a cap every cache error becomes a query.
shop:
  defences: [versioned-fill, single-flight, jitter, negative-cache, capped-fills]

keys: {count: 10000, format: "k${n}"}

workloads:
  - {name: catalog, type: zipf, exponent: 1.0, rate: 3000/s}
  - {name: sale, type: hot-key, key: k7, rate: 2000/s, stages: [{rate: 3000/s, over: 5s}]}
  - {name: bot, type: enumeration, rate: 30/s}
  - {name: price-change, type: write, key: k7, at: 7s}
  - {name: nightly, type: scan, rate: 1000/s, at: 30s}

chaos:
  # Longer than the stale bound. On a slow machine the refills can outlast a short lag, and the last one stores the new price.
  - {name: lag, type: replica-lag, lag: 1500ms, at: 5s, for: 5s}
  - {name: shard-b, type: kill-shard, shard_of: k7, at: 13s, for: 4s}
  - {name: wipe, type: flush, at: 29s}

assertions:
  - {metric: stale_window, max: 1s}
  - {metric: db_demand, max: 1000/s, every: 1s}
  - {metric: error_ratio, max: 0.1%}
  # Before any fault the cache must really serve: degraded pages alone would meet the bounds above.
  - {metric: hit_ratio, workload: catalog, min: 95%, every: 1s, to: 5s}
  - {metric: degraded_ratio, max: 1%, to: 5s}
  # It must also come back, after the shard returns empty and after the flush.
  - {metric: hit_ratio, workload: catalog, min: 90%, every: 1s, after: shard-b, within: 4s, to: 29s}
  - {metric: hit_ratio, workload: catalog, min: 80%, every: 1s, after: wipe, within: 8s}
