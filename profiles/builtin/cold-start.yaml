version: 1
name: cold-start
description: A cache node returns empty, and stays cold until each key has been asked for
seed: 42
duration: 21s

# A shard dies and comes back with nothing in it. Left to the readers, its popular keys
# return at once, but the long tail goes on missing and the database carries it.
#
# Warming notices the misses and loads the products, most popular first, at a capped rate.
# A cache replica works too, as it takes over with the keys: --naive --set shop.cache.replicas=1
#
# A deploy that changes the key format makes every key cold, and there only warming helps:
#   --set 'chaos=[{name: cold, type: deploy, at: 5s}]'
shop:
  warm: all
  defences: [warming]
  warming: {top: 2000, rate: 400/s} # of the database's 1,000 queries/s

keys: {count: 2000, format: "k${n}"}

workloads:
  - {name: catalog, type: zipf, exponent: 0.7, rate: 250/s}

chaos:
  - {name: cold, type: kill-shard, shard_of: k7, at: 2s, for: 6s}

assertions:
  - {metric: hit_ratio, min: 98%, every: 1s, after: cold, within: 10s}
  # Warming must not become the overload.
  - {metric: db_demand, max: 1000/s, every: 1s}
  - {metric: error_ratio, max: 0.1%}
