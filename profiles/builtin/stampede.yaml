version: 1
name: stampede
description: One hot key expires, and all its readers query the database at once
seed: 42
duration: 20s

# Every six seconds k7 reaches its TTL. Each reader who arrives before the first query
# returns misses too, so one expiry costs 1,500/s x 250 ms = 375 queries.
#
# With single-flight the readers on a server share one query. Each of these works alone too:
#   leases                   the cache lets one reader in the whole shop query
#   stale-while-revalidate   the old copy is served while it is refreshed
#   refresh-ahead            a read near the end of the TTL refreshes the copy
#   xfetch                   the same, by a chance that grows as the end nears
# Try one with --set 'shop.defences=[leases]'. Jitter does not help: the key still expires.
shop:
  ttl: 6s
  warm: all
  database: {connections: 20, query_time: 250ms} # 80 queries/s at most
  defences: [single-flight]

keys: {count: 50, format: "k${n}"}

workloads:
  - {name: catalog, type: zipf, exponent: 1.0, rate: 30/s}
  - {name: sale, type: hot-key, key: k7, rate: 1500/s}

assertions:
  - {metric: db_demand, max: 80/s, every: 1s}
  - {metric: hit_ratio, workload: sale, min: 85%}
  - {metric: error_ratio, max: 0.1%}
