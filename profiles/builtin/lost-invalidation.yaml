version: 1
name: lost-invalidation
description: A write commits, its delete never reaches the cache, and the old price stays until the TTL
seed: 42
duration: 10s

# The delete is a second write after the commit. A timeout, a crash or a deploy between the
# two loses it, and nothing notices: the writer was told that all went well. Here every second one is lost.
#
# change-stream invalidates again from an outbox row that the write's own transaction adds,
# and retries until that lands. These work too:
#   --naive --set shop.defences=[replica-stream]
#   --naive --set shop.defences=[key-per-version]
#   --naive --set shop.design=full-copy
# versioned-fill and leases do not, since a tombstone gets lost just as a delete does.
shop:
  ttl: 60s
  warm: all
  lose_invalidations: 0.5
  defences: [change-stream]

keys: {count: 200, format: "k${n}"}

workloads:
  - {name: catalog, type: zipf, rate: 400/s}
  - {name: price-changes, type: write, top: 4, at: 1s, for: 1s}

assertions:
  - {metric: stale_window, max: 3s}
  # Caching nothing would meet the bound above.
  - {metric: hit_ratio, min: 80%}
  - {metric: error_ratio, max: 1%}
