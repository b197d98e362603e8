version: 1
name: enumeration
description: A bot guesses ids that never repeat, so remembering the misses does not help
seed: 42
duration: 18s

# --naive keeps negative-cache, which stores an entry for every guess and never uses one.
# bloom-filter knows which ids exist, and lets about one guess in a hundred through.
# It hears of a new product before the database does, so the launch is found at once.
#
# Limiting each client works too:
#   --naive --set 'shop.defences=[rate-limit]'
shop:
  warm: all
  defences: [bloom-filter]
naive:
  shop.defences: [negative-cache]

keys: {count: 2000, format: "k${n}"}

workloads:
  - {name: catalog, type: zipf, rate: 400/s}
  - {name: bot, type: enumeration, rate: 700/s, client: crawler, at: 3s}
  - {name: launch, type: write, write: create, key: k2001, absent: true, at: 8s}
  - {name: new-product, type: hot-key, key: k2001, absent: true, rate: 50/s, at: 10s}

assertions:
  - {metric: db_demand, max: 300/s, every: 1s}
  # A filter that refused everything would spare the database too.
  - {metric: false_absent, max: 0%}
  - {metric: stale_window, max: 1s}
  - {metric: hit_ratio, workload: catalog, min: 95%}
  - {metric: error_ratio, workload: catalog, max: 0.5%}
