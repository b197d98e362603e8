version: 1
name: second-region
description: An invalidation reaches another region before the data does, and the old value is cached again
seed: 42
duration: 10s

# The second region has its own servers, cache and replica. A write's invalidation gets there
# in 80ms, and its row in 1s. With --naive the next reader refills the old price, which then stays
# for the TTL. As written, the region also invalidates when its own replica has the change.
#
# These work too. The first sends that reader to the primary, a region away:
#   --naive --set 'shop.defences=[versioned-fill]'
#   --naive --set 'shop.defences=[key-per-version]' --set shop.key_per_version.pointer_ttl=500ms
# The primary's stream does not, since it too is ahead of the replica. Nor do leases, as the
# fill begins after the delete:
#   --naive --set 'shop.defences=[change-stream]'
shop:
  servers: 4
  ttl: 60s
  warm: all
  cache: {shards: 1}
  region: {replica_lag: 1s, distance: 80ms}
  defences: [replica-stream]

keys: {count: 1000, format: "k${n}"}

workloads:
  - {name: home, type: zipf, rate: 50/s}
  - {name: abroad, type: zipf, read: region, rate: 100/s}
  - {name: sale-abroad, type: hot-key, key: k7, read: region, rate: 50/s}
  - {name: price-change, type: write, key: k7, at: 2s}

assertions:
  # No cache there can be fresher than the replica, unless it asks the primary.
  - {metric: stale_window, read: region, max: 3s}
  - {metric: stale_window, read: product, max: 3s}
  - {metric: hit_ratio, workload: abroad, min: 90%}
  - {metric: error_ratio, max: 1%}
