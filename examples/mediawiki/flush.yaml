# memcached is emptied between an edit and its restore. It also holds the editor's login.
include: wiki.yaml
duration: 24s
cache: {url: "memcached://127.0.0.1:28103", disposable: true}
workloads:
  - {name: visitors, type: zipf, read: edge, rate: 30/s}
  - {name: behind-varnish, type: zipf, read: origin, rate: 1/s}
  - {name: edit, type: write, key: Lighthouse_4, at: 2s}
chaos:
  - {name: flush, type: flush, at: 18s}
assertions:
  - {metric: stale_window, max: 4s}
  - {metric: error_ratio, max: 1%}
