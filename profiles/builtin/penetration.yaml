version: 1
name: penetration
description: A deleted product keeps being asked for, and every read goes through to the database
seed: 42
duration: 18s

# A cache holds only what was found, so a link to a deleted product misses every time.
# negative-cache remembers "no such product" for a minute. That answer can go stale like
# any other, so the create at 12s must replace it: without versioned-fill, the next read
# puts "absent" back from the lagging replica. See that with:
#   --set 'shop.defences=[negative-cache]'
#
# A Bloom filter cannot forget, so it helps only once it has been built anew without the id.
# That is so for k2001, and never for a product deleted just now:
#   --naive --set 'shop.defences=[bloom-filter]'
shop:
  warm: all
  defences: [negative-cache, versioned-fill]

keys: {count: 2000, format: "k${n}"}

workloads:
  - {name: catalog, type: zipf, rate: 400/s}
  # k2001 was deleted before the run. A link to it goes round, and then it is sold again.
  - {name: old-link, type: hot-key, key: k2001, absent: true, rate: 600/s, at: 4s}
  - {name: relaunch, type: write, write: create, key: k2001, absent: true, at: 12s}
  - {name: withdraw, type: write, write: delete, key: k50, at: 8s}

chaos:
  - {name: lag, type: replica-lag, lag: 150ms, at: 10s, for: 5s}

assertions:
  - {metric: db_demand, max: 250/s, every: 1s}
  # One product must come back, and the other vanish, within a second.
  - {metric: stale_window, max: 1s}
  - {metric: hit_ratio, workload: catalog, min: 95%}
  - {metric: error_ratio, max: 0.5%}
