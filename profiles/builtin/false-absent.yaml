version: 1
name: false-absent
description: An outdated filter and a failing database both turn into "not found" for products that exist
seed: 42
duration: 20s

# A wrong 404 looks healthy on a dashboard, and shoppers and search engines believe it.
# --naive makes two mistakes. It trusts a Bloom filter that hears of the launch 6s late,
# and it answers 404 when a query times out. As written, the shop bypasses the filter
# while that is behind, and a failed query is an honest 503.
#
# A filter that hears of each id before the product is created works too:
#   --naive --set shop.errors_as_absent=false --set shop.bloom_filter.update_lag=0s
shop:
  ttl: 20s
  timeout: 400ms
  retries: 0
  defences: [bloom-filter, bypass-uncertain-filter]
  bloom_filter: {update_lag: 6s, false_positives: 0.0001}
naive:
  shop.defences: [bloom-filter]
  shop.errors_as_absent: true

keys: {count: 2000, format: "k${n}"}

workloads:
  - {name: catalog, type: zipf, rate: 500/s}
  - {name: bot, type: enumeration, rate: 50/s}
  - {name: launch, type: write, write: create, key: k2001, absent: true, at: 2s}
  - {name: new-product, type: hot-key, key: k2001, absent: true, rate: 100/s, at: 3s, for: 7s}

chaos:
  - {name: outage, type: slow-database, query_time: 800ms, at: 12s, for: 4s}

assertions:
  - {metric: false_absent, max: 0%}
  # The same, one mistake at a time.
  - {metric: false_absent, workload: new-product, max: 0%}
  - {metric: false_absent, workload: catalog, during: outage, max: 0%}
  # Errors are the right answer only while the database is out.
  - {metric: error_ratio, max: 1%, to: 11s}
  - {metric: hit_ratio, workload: catalog, min: 70%}
