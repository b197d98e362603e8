version: 1
name: read-your-writes
description: An editor saves a price, looks at it at once, and sees the old one
seed: 42
duration: 12s

# The save deletes the cached copy, so the editor's own read is a miss, and a replica that is
# behind answers it. With at-least-version the preview sends the version that the save returned,
# and anything older is passed over for the primary. Other readers are still served the old price.
#
# These work too, and for every reader:
#   --naive --set 'shop.defences=[versioned-fill]'
#   --naive --set shop.design=write-through --set 'shop.defences=[versioned-fill]'
# Leases and a second delete do not: the first orders fills, and the second comes too late.
shop:
  ttl: 60s
  defences: [at-least-version]

keys: {count: 2000, format: "k${n}"}

workloads:
  - {name: catalog, type: zipf, rate: 300/s}
  - {name: edit, type: write, top: 20, at: 4s, for: 4s, read_back: preview}

chaos:
  - {name: lag, type: replica-lag, lag: 500ms, at: 1s, for: 8s}

assertions:
  - {metric: missed_own_writes, max: 0}
  # Only the editor's reads may go past the cache.
  - {metric: hit_ratio, workload: catalog, min: 80%}
  - {metric: error_ratio, max: 1%}
