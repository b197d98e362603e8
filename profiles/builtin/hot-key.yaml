version: 1
name: hot-key
description: One product's readers all land on one cache shard
seed: 42
duration: 20s

# A key lives on one shard, so adding shards does nothing for a product that everybody
# wants. Here k7's shard takes 70% of the calls while the hit ratio looks perfect.
#
# local-cache has each app server answer from its own copy for half a second. Also try:
#   --naive --set 'shop.defences=[versioned-fill, key-splitting]'
#   --naive --set 'shop.defences=[versioned-fill, replica-reads]' --set shop.cache.replicas=2
shop:
  warm: all
  defences: [versioned-fill, local-cache]
  key_splitting: {keys: [k7]}

# versioned-fill stays, so that a refill racing the write does not confuse the matter.
naive:
  shop.defences: [versioned-fill]

keys: {count: 5000, format: "k${n}"}

workloads:
  - {name: catalog, type: zipf, exponent: 0.6, rate: 600/s}
  - {name: sale, type: hot-key, key: k7, at: 4s, rate: 900/s}
  - {name: price-change, type: write, key: k7, at: 12s}

assertions:
  # An even share of four shards is 25%.
  # The intervals are wide because all readers go to the shard while a local copy is being replaced.
  - {metric: shard_share, max: 40%, every: 10s}
  # Each defence makes more copies of k7, and a write must reach or outlast them all.
  - {metric: stale_window, max: 2s}
  - {metric: hit_ratio, min: 95%}
  - {metric: error_ratio, max: 0.5%}
