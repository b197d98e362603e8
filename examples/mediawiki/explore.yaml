include: wiki.yaml
duration: 30s
target: {reads: {edge: {purge: {path: "/wiki/${id}"}}}}
cache: {url: "memcached://127.0.0.1:28103", disposable: true}
database:
  primary: "mysql://drill:${env:DRILL_PASSWORD}@127.0.0.1:28104/app"
  replica: "mysql://drill:${env:DRILL_PASSWORD}@127.0.0.1:28105/app"
workloads:
  - {name: visitors, type: zipf, read: edge, rate: 15/s}
  - {name: behind-varnish, type: zipf, read: origin, rate: 1/s}
  - {name: edits, type: write, top: 5}
explore: {faults: [flush, purge, replica-lag, pause-replication], max_rate: 32/s}
assertions:
  - {metric: stale_window, max: 8s}
  - {metric: error_ratio, max: 1%}
  - {metric: db_qps, max: 1000/s}
