version: 1
name: failover-stale
description: A cache replica that missed invalidations is promoted, and old prices come back
seed: 42
duration: 16s

# A cache replicates asynchronously. Here k7's replica falls behind, the price changes, and
# the primary acknowledges the invalidation. Then it dies, and the replica takes over with
# the old price. The change stream alone does not help: its invalidation landed, so it has moved on.
# Nor do versioned-fill and the full-copy design, whose writes are lost in the same way.
#
# rewind replays the last 30s of the stream whenever a shard gets a new primary, and sends
# that shard's readers to the database until it is done. A window shorter than the time
# from the replica's last write to its promotion is no use:
#   --set shop.rewind.window=1s
shop:
  ttl: 60s
  warm: all
  cache: {shards: 3, replicas: 1}
  defences: [change-stream, rewind]
naive:
  shop.defences: [change-stream]

keys: {count: 200, format: "k${n}"}

workloads:
  - {name: catalog, type: zipf, rate: 200/s}
  - {name: sale, type: hot-key, key: k7, rate: 50/s}
  - {name: price-change, type: write, key: k7, at: 2s}

chaos:
  - {name: behind, type: cut-replicas, shard_of: k7, at: 1s, for: 10s}
  - {name: loss, type: kill-shard, shard_of: k7, at: 3s, for: 8s}

assertions:
  - {metric: stale_window, max: 3s}
  # Caching nothing would meet the bound above, and so would a shard that is never trusted again.
  - {metric: hit_ratio, min: 95%, from: 13s}
  - {metric: error_ratio, max: 1%}
