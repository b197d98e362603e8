version: 1
name: shard-loss
description: A dead shard's reads fall on the database, which stays down after the shard is back
seed: 42
duration: 22s

# A cache error counts as a miss, so a quarter of the reads go to a database that can run
# 125 queries/s. Soon every query waits out its reader's timeout. The shard returns empty,
# no answer comes in time to fill it, and the overload now feeds itself.
#
# capped-fills lets each server run one fill at a time. Other readers get that server's
# last-known copy, or a degraded page, so the database stays quick and the shard refills.
shop:
  servers: 4
  warm: all
  database: {connections: 5, query_time: 40ms}
  defences: [capped-fills]
  capped_fills: {per_server: 1}

# The load is spread over many keys, so that a few lucky fills cannot end the collapse.
keys: {count: 1000, format: "k${n}"}

workloads:
  - {name: catalog, type: zipf, exponent: 0.3, rate: 1600/s}

chaos:
  - {name: loss, type: kill-shard, shard_of: k7, at: 3s, for: 3s}

assertions:
  # Long after the shard is back, the database must be at rest again.
  - {metric: db_demand, max: 125/s, every: 2s, after: loss, within: 10s}
  - {metric: error_ratio, max: 1%}
  # Degraded pages alone would meet the bounds above.
  - {metric: hit_ratio, min: 90%, every: 2s, after: loss, within: 10s}
  - {metric: degraded_ratio, max: 15%}
