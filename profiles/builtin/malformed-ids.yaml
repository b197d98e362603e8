version: 1
name: malformed-ids
description: A scanner sends ids that cannot exist, and each costs a lookup and a query
seed: 42
duration: 20s

# An id such as PRD0B7hQx2LmZk carries its own kind and date, so most of what a scanner
# sends can be refused by decoding it. With --naive every such id misses the cache and
# reaches the database. rate-limit also works, while the scanner keeps to one name.
# A well-formed id that was never issued gets through: see the enumeration drill.
shop:
  warm: all
  defences: [validate-ids]

keys: {count: 5000, format: "PRD${snowflake}"}

workloads:
  - {name: catalog, type: zipf, rate: 200/s}
  - name: scanner
    type: enumeration
    malformed: [length, alphabet, namespace, range, future]
    client: scanner
    rate: 700/s
    at: 5s

assertions:
  # One flaw in five getting through would be 140 queries a second.
  - {metric: db_demand, max: 60/s, during: scanner}
  - {metric: cache_calls, max: 450/s, during: scanner}
  # Real ids must still be served.
  - {metric: hit_ratio, workload: catalog, min: 95%}
  - {metric: error_ratio, max: 1%}
