version: 1
name: slow-cache
description: A cache shard hangs without failing, and its readers wait for it
seed: 42
duration: 20s

# A dead cache refuses at once; a hung one keeps each reader for the client's whole timeout,
# here a second, although the database could answer in 20 ms.
# cache-timeout gives up after 40 ms, which meets the first bound. circuit-breaker then stops
# calling the shard, which meets the second. Alone it learns too late to meet the first.
shop:
  warm: all
  defences: [cache-timeout, circuit-breaker]

keys: {count: 5000, format: "k${n}"}

workloads:
  - {name: catalog, type: zipf, rate: 500/s}

chaos:
  - {name: hang, type: pause-shard, shard_of: k1, at: 5s, for: 7s}

assertions:
  - {metric: latency, percentile: 98, max: 500ms, during: hang}
  # Once the circuits are open, only probes wait for the shard.
  - {metric: cache_timeouts, max: 50/s, from: 7s, to: 12s}
  - {metric: error_ratio, max: 1%}
  # The circuits must close again.
  - {metric: hit_ratio, min: 90%, from: 16s}
