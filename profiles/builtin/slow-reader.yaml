version: 1
name: slow-reader
description: A fill reads before the commit and stores after the delete
seed: 42
duration: 12s

# k7 expires at 2 s. The first reader to miss queries the old price and then stalls. At 3 s
# a write commits and deletes the key, and others cache the new price. At 4.5 s the slow
# reader wakes and stores the old one over it. No replica lag is needed.
#
# With leases the delete voids the slow reader's token. They do nothing about a lagging
# replica, so fills read the primary. Each of these works alone too:
#   overwrite        the write stores the new price, and fills take only empty keys
#   versioned-fill   the cache refuses the older version
# Try one with --set 'shop.defences=[overwrite]'. These do not, since the slow reader comes after
# all that they do: fill-from-primary, delete-before-commit, double-delete and replica-stream.
shop:
  warm: all
  timeout: 4s # the other readers wait for the lease until the write voids it
  slow_reader: {key: k7, pause: 2500ms}
  defences: [leases, fill-from-primary]

keys: {count: 1000, format: "k${n}"}

workloads:
  - {name: catalog, type: zipf, exponent: 1.0, rate: 200/s}
  - {name: sale, type: hot-key, key: k7, rate: 50/s}
  - {name: price-change, type: write, key: k7, at: 3s}

chaos:
  - {name: expiry, type: expire, key: k7, at: 2s}

assertions:
  - {metric: stale_window, max: 1s}
  # A shop that cached nothing would never be stale for long.
  - {metric: hit_ratio, min: 90%}
  - {metric: error_ratio, max: 0.5%}
