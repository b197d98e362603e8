# An article is edited while the replica is three seconds behind.
include: wiki.yaml
duration: 35s
database:
  primary: "mysql://drill:${env:DRILL_PASSWORD}@127.0.0.1:28104/app"
  replica: "mysql://drill:${env:DRILL_PASSWORD}@127.0.0.1:28105/app"
workloads:
  - {name: visitors, type: zipf, read: edge, rate: 30/s}
  - {name: behind-varnish, type: hot-key, key: Lighthouse_1, read: origin, rate: 1/s, arrivals: even}
  - {name: edit, type: write, key: Lighthouse_1, at: 9s}
chaos:
  - {name: lag, type: replica-lag, lag: 3s, at: 1s, for: 24s}
assertions:
  - {metric: stale_window, max: 8s}
  - {metric: db_qps, max: 1000/s}
