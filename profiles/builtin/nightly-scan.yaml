version: 1
name: nightly-scan
description: A batch job reads every product once and pushes the hot set out of the cache
seed: 42
duration: 20s

# To LRU, a product that the job read a moment ago is worth more than one that shoppers
# read every few seconds. At full speed the job replaces the whole cache each second.
#
# With scan-bypass the job reads the database's replica, slowly, and leaves the cache alone.
# A policy that counts reads also holds on to the hot set, though the database still bears the job:
#   --naive --set shop.cache.policy=allkeys-lfu
shop:
  cache: {shards: 2, max_entries: 1200, policy: allkeys-lru}
  database: {query_time: 4ms}
  defences: [scan-bypass]

naive:
  shop.defences: []
  workloads.nightly.rate: 1200/s

keys: {count: 20000, format: "k${n}"}

workloads:
  - {name: catalog, type: zipf, exponent: 1.3, rate: 150/s}
  - {name: nightly, type: scan, read: scan, at: 4s, for: 14s, rate: 200/s}

assertions:
  # The job starts with products that are cached already, so the harm takes a moment.
  - {metric: hit_ratio, workload: catalog, min: 80%, from: 7s, to: 18s}
  # The job must get its answers too.
  - {metric: error_ratio, max: 1%}
