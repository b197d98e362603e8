version: 1
name: write-behind-loss
description: A cache node dies with prices that were acknowledged but not yet flushed to the database
seed: 42
duration: 12s

# Under write-behind (--naive) a price is acknowledged once the cache has it, and is committed
# up to 4s later. The early prices are flushed in time. Those of the sale are still waiting
# when a node dies, and the ones on that node are gone, though nobody saw an error.
# As written, the shop commits first and then updates the cache.
#
# Cache-aside also commits first:  --naive --set shop.design=cache-aside
# Comparing versions in the cache does not help. Flushing more often only makes the loss smaller.
shop:
  ttl: 60s
  design: write-through
  defences: [versioned-fill]
  write_behind: {flush_every: 4s}
naive:
  shop.design: write-behind
  shop.defences: []

keys: {count: 2000, format: "k${n}"}

workloads:
  - {name: catalog, type: zipf, rate: 300/s}
  - {name: early, type: write, sample: 8, at: 500ms, for: 500ms}
  - {name: sale, type: write, top: 20, at: 6s, for: 500ms}

chaos:
  - {name: node, type: kill-shard, shard_of: k7, at: 8s, for: 2s}

assertions:
  - {metric: lost_writes, max: 0}
  - {metric: hit_ratio, workload: catalog, min: 80%, to: 8s}
  - {metric: error_ratio, max: 1%, to: 7s}
