version: 1
name: refill-race
description: A refill from a lagging replica puts the old price back after the delete
seed: 42
duration: 12s

# The write commits and deletes k7. The next reader misses and asks the replica, which is
# 300 ms behind, so it caches the old price. Nothing removes that until the TTL.
#
# With versioned-fill the write leaves a tombstone, and the cache refuses anything older.
# Each of these works alone too; try one with --set 'shop.defences=[replica-stream]':
#   replica-stream      the key is deleted again once the replica has the write
#   overwrite           the write stores the new price, and fills take only empty keys
#   fill-from-primary   no fill reads the replica
#   double-delete       but only while the lag is shorter than its delay
# These do not, since the bad fill begins after the delete: leases, single-flight,
# fill-if-absent, delete-before-commit and the primary's change-stream.
shop:
  warm: all
  defences: [versioned-fill]

keys: {count: 1000, format: "k${n}"}

workloads:
  - {name: catalog, type: zipf, exponent: 1.0, rate: 100/s}
  - {name: sale, type: hot-key, key: k7, rate: 200/s}
  - {name: price-change, type: write, key: k7, at: 4s}

chaos:
  - {name: lag, type: replica-lag, lag: 300ms, at: 1s, for: 6s}

assertions:
  - {metric: stale_window, max: 2s}
  # A shop that cached nothing would never be stale for long.
  - {metric: hit_ratio, min: 90%}
  - {metric: error_ratio, max: 0.5%}
