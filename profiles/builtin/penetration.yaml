version: 1
name: penetration
description: A deleted product keeps being asked for, and every read goes through to the database
seed: 42
duration: 18s

# A cache holds only what was found, so a link to a deleted product misses every time.
# negative-cache remembers "no such product" for a minute. That answer can go stale like
# any other, so the create at 12s must replace it: without versioned-fill, a read that
# began just before the create puts "absent" back afterwards.
#
# bloom-filter does not help here, since a filter cannot forget an id. capped-fills does,
# by turning most of these readers away with the server's last answer:
#   --naive --set 'shop.defences=[capped-fills]' --set shop.servers=2 --set shop.capped_fills.per_server=1
shop:
  warm: all
  defences: [negative-cache, versioned-fill]

keys: {count: 2000, format: "k${n}"}

workloads:
  - {name: catalog, type: zipf, rate: 400/s}
  - {name: old-link, type: hot-key, key: k1900, rate: 600/s}
  - {name: withdraw, type: write, write: delete, key: k1900, at: 3s}
  - {name: relaunch, type: write, write: create, key: k1900, at: 12s}

assertions:
  - {metric: db_demand, max: 250/s, every: 1s}
  # The product must vanish, and come back, within a second.
  - {metric: stale_window, max: 1s}
  - {metric: hit_ratio, workload: catalog, min: 95%}
  - {metric: error_ratio, max: 0.5%}
