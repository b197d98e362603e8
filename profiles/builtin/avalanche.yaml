version: 1
name: avalanche
description: A batch of keys that was warmed together expires together
seed: 42
duration: 20s

# A job loaded the whole catalog 51 seconds ago with one TTL, so at 9 s it all expires.
# The misses outrun the pool, queries time out in its queue, and the cache barely refills.
#
# Jitter moves each TTL by up to 10%, which spreads the same expiries over 12 seconds.
# Single-flight does not help: these are different keys.
shop:
  ttl: 60s
  warm: {top: 2000, age: 51s}
  database: {connections: 8, query_time: 20ms} # 400 queries/s at most
  defences: [jitter]

keys: {count: 2000, format: "k${n}"}

workloads:
  - {name: catalog, type: zipf, exponent: 0.8, rate: 1500/s}

assertions:
  - {metric: db_demand, max: 400/s, every: 1s}
  - {metric: hit_ratio, min: 75%, every: 1s}
  - {metric: error_ratio, max: 0.1%}
