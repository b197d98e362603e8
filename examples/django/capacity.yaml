# Every bicycle is in the cache, so the pages cost only Django's own time. How many can it render?
name: bicycles
duration: 30s
warm_up: 3s
target:
  url: http://127.0.0.1:28200
  reads:
    bicycle: {path: "/bicycles/${id}/"}
keys: {count: 200}
cache: {url: "redis://127.0.0.1:28201/0", key: ":1:bicycle:${id}"}
database:
  primary: "postgres://drill:${env:DRILL_PASSWORD}@127.0.0.1:28202/app"
  replica: "postgres://drill:${env:DRILL_PASSWORD}@127.0.0.1:28203/app"
workloads:
  - {name: visitors, type: zipf, rate: 400/s}
assertions:
  - {metric: latency, percentile: 99, max: 250ms}
  - {metric: error_ratio, max: 1%}
