# The morning peak. How much more would the departure boards bear?
name: timetable
duration: 30s
warm_up: 10s
target:
  url: http://127.0.0.1:28500
  reads:
    board: {path: "/stations/${id}/departures", hit: {header: X-Cache, equals: HIT}}
keys: {count: 3000}
cache: {url: "redis://127.0.0.1:28501", key: "board:${id}"}
database: {primary: "postgres://drill:${env:DRILL_PASSWORD}@127.0.0.1:28502/app"}
workloads:
  - {name: visitors, type: zipf, exponent: 0.9, rate: 240/s}
assertions:
  - {metric: latency, percentile: 99, max: 500ms}
  - {metric: error_ratio, max: 1%}
