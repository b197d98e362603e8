version: 1
name: bulk-import
description: An import changes prices faster than the invalidator can follow, and its lag becomes staleness
seed: 42
duration: 14s

# The import writes to the database without invalidating, so the change stream is the only
# path to the cache. It changes 300 prices in 3s. With --naive the invalidator manages
# 25 a second, and the last change waits 300 / 25 - 3 = 9s. Nothing is lost and nothing
# fails, so invalidator_lag is the only warning: alarm on it.
#
# The remedy is throughput for the busiest import, not for the usual day.
# versioned-fill does not help, and a full copy is fed at the same pace.
shop:
  ttl: 60s
  warm: all
  lose_invalidations: 1
  defences: [change-stream]
  change_stream: {throughput: 500/s}
naive:
  shop.change_stream.throughput: 25/s

keys: {count: 300, format: "k${n}"}

workloads:
  - {name: catalog, type: zipf, exponent: 0.3, rate: 600/s}
  - {name: import, type: write, top: 300, at: 1s, for: 3s}

assertions:
  - {metric: stale_window, max: 3s}
  # The same failure, as the shop's own dashboard shows it, in seconds.
  - {metric: invalidator_lag, max: 3}
  # Caching nothing would meet the bounds above.
  - {metric: hit_ratio, min: 80%}
  - {metric: error_ratio, max: 1%}
