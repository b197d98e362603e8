# The busiest evening of the booking season. How much more would the hotels' pages bear?
name: hotels
duration: 30s
warm_up: 20s
target:
  url: http://127.0.0.1:28600
  reads:
    hotel: {path: "/hotels/${id}", hit: {header: X-Cache, equals: HIT}}
keys: {count: 2000}
cache: {url: "redis://127.0.0.1:28601", key: "details:${id}"}
database: {primary: "postgres://drill:${env:DRILL_PASSWORD}@127.0.0.1:28602/app"}
workloads:
  - {name: visitors, type: zipf, rate: 200/s}
assertions:
  - {metric: latency, percentile: 99, max: 750ms}
  - {metric: error_ratio, max: 1%}
