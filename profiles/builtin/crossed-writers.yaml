version: 1
name: crossed-writers
description: Under write-through, two writers reach the cache in the wrong order
seed: 42
duration: 12s

# Every write stores its row in the cache, which sounds as if it could never be stale. But the
# first writer stalls after its commit. A correction commits and is cached, and then the
# first writer stores its older price over it, until the TTL.
#
# With versioned-fill the cache compares versions, and refuses the older row. Deletes can
# arrive in any order, so --naive --set shop.design=cache-aside escapes this race, though not
# refill-race or slow-reader. overwrite and leases do not help: they hold back only fills.
shop:
  design: write-through
  warm: all
  slow_writer: {key: k7, pause: 2500ms}
  defences: [versioned-fill]

keys: {count: 1000, format: "k${n}"}

workloads:
  - {name: catalog, type: zipf, exponent: 1.0, rate: 100/s}
  - {name: sale, type: hot-key, key: k7, rate: 100/s}
  - {name: price-change, type: write, key: k7, at: 2s}
  - {name: correction, type: write, key: k7, at: 3200ms}

assertions:
  - {metric: stale_window, max: 1s}
  # A shop that cached nothing would never be stale for long.
  - {metric: hit_ratio, min: 90%}
  - {metric: error_ratio, max: 0.5%}
