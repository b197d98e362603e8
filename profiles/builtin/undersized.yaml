version: 1
name: undersized
description: The cache is too small for what is read, or is full of entries that it may not evict
seed: 42
duration: 20s

# A cache that holds a tenth of this catalog evicts entries before they are read again,
# and the database gets the difference, all day. The defence is memory.
#
# Enough memory can fail too. volatile-lru evicts only entries that have a TTL, so without
# one a full cache refuses every write, and the newly launched products are never cached:
#   --set shop.ttl=none
shop:
  ttl: 600s
  warm: {top: 9000}
  cache: {shards: 2, max_entries: 8000, policy: volatile-lru}
  database: {query_time: 10ms}

naive:
  shop.cache.max_entries: 800

keys: {count: 10000, format: "k${n}"}

workloads:
  - {name: catalog, type: zipf, exponent: 0.8, rate: 600/s}
  - {name: launch, type: hot-key, keys: [k9996, k9997, k9998, k9999, k10000], at: 8s, rate: 300/s}

assertions:
  - {metric: hit_ratio, min: 84%, every: 2s}
  - {metric: db_demand, max: 150/s, every: 2s}
  - {metric: cache_refused_writes, max: 1/s}
  - {metric: error_ratio, max: 0.5%}
