version: 1
name: most-keys
description: A rehearsal that uses most of format 1
seed: 7
duration: 5m
warm_up: {until_hit_ratio: 90%, for: 1m}

target:
  url: https://staging.shop.example
  headers: {Authorization: "Bearer ${token}", X-Client: "${client}", X-Api-Key: "${env:SHOP_KEY}"}
  token: {command: [./login.sh], lifetime: 10m, json: access_token}
  tls: {server_name: shop.internal}
  http2: true
  timeout: 2s
  max_in_flight: 5000
  reads:
    product:
      path: "/products/${id}?region=${region}"
      value: {json: price}
      version: {json: version}
      hit: {header: X-Cache, equals: HIT}
      degraded: {json: mode, matches: "^fallback"}
      in_front_of: database
    page:
      url: https://www.shop.example
      http2: false
      path: "/p/${id}"
      headers: {Authorization: ""}
      value: {regex: 'data-price="(\d+)"'}
      hit: nginx
      in_front_of: product
      browser: {count: 20, stale_if_error: true}
    photo: {path: "/photos/${id}", follow: {json: link}, hit: {preset: cloudflare, header: X-Edge}}
    search: {method: POST, path: /graphql, body: '{"id": "${id}"}', expect: [200, 202]}
    stored: {path: "/admin/products/${id}", value: {header: X-Price}, version: {json: version}}
  writes:
    price:
      method: PATCH
      path: "/admin/products/${id}"
      body: '{"price": ${value}}'
      version: {json: version}
      values: {min: 1000, max: 900000, format: "${n}"}
      seen_by: [product, page]
      restore_column: price
      stored_in: stored
      settle: 20s
      per_persona: false
    add: {effect: create, path: /admin/products, body: '{"id": "${id}", "price": ${value}}', seen_by: [product], restore_from: stored, restore_with: drop}
    drop: {effect: delete, path: "/admin/products/${id}", seen_by: [product], restore_from: stored}

keys: {file: keys.csv, column: sku, weight: views, separator: comma, header: true, decimal: point}

personas:
  anna:
    headers: {Cookie: "sid=${env:ANNA_SESSION}"}
    private: [anna@sellers.example]
  ben:
    headers: {Accept-Language: de}
    must_see: [{json: currency, equals: EUR}]
    never_sees: [elsewhere.example]

cache:
  url: "rediss://drill:${env:CACHE_PASSWORD}@sentinel-0.example:26379"
  sentinel: {primary: shop, user: watcher, password: "${env:CACHE_PASSWORD}", others: ["sentinel-1.example:26379"]}
  key: "product:{${id}}"
  ttl: 600s
  absent_ttl: 30s
  max_entries: 50000
  shards: 1
database:
  primary: postgres://drill@primary.example/shop
  replica: postgres://drill@replica.example/shop
  value: SELECT price FROM products WHERE id = $1
  connections: 20
  query_time: 20ms

signals:
  db_demand: {scrape: ["http://app-1.example/metrics", "http://app-2.example/metrics"], counter: 'db_requests_total{pool="replica"}'}
  app_hits: {scrape: "http://app-1.example/metrics", counter: hits_total, of: lookups_total, headers: {X-Org: shop}}
  shard_share: {scrape: "http://app-1.example/metrics", counter: cache_calls_total, share_by: shard}
  queue: {prometheus: "http://prometheus.example", gauge: db_queue_length}
  busy: {prometheus: "http://prometheus.example", query: "sum(rate(cpu_seconds_total[30s]))", resolution: 30s}
  waiting: {sql: "SELECT count(*) FROM pg_locks WHERE NOT granted", as: gauge, on: primary}
  evictions: {info: evicted_keys, as: counter, node: busiest}
  lookups: {info: keyspace_hits, misses: keyspace_misses}

workloads:
  - {name: catalog, type: zipf, read: product, rate: 2000/s}
  - {name: visitors, type: zipf, read: page, rate: 6000/m, personas: [anna, ben], query: {utm_source: [mail, ""], click: "${random}"}}
  - {name: sale, type: hot-key, read: product, keys: [k1, k2], at: 10s, for: 1m, arrivals: even, stages: [{rate: 3000/s, over: 5s}]}
  - {name: flat-out, type: hot-key, read: search, key: k3, rate: max, connections: 4, at: 4m}
  - {name: bot, type: enumeration, read: product, pattern: 'k\d{9}', client: scanner, rate: 30/s}
  - {name: typos, type: enumeration, read: product, pattern: 'k\d{8}', malformed: [length, alphabet], rate: 3600/h}
  - {name: export, type: scan, read: photo, repeat: true, rate: 50/s}
  - name: incident
    type: replay
    read: product
    log: access.log
    format: json
    fields: {time: at, method: verb, path: uri, query: args, status: code, host: site}
    pattern: "/products/${id}"
    speed: 2
    reorder: 30s
    from: 0s
    to: 10m
    include: ^/products/
    exclude: preview
    hosts: [shop.example]
    statuses: [2xx]
  - {name: reprice, type: write, write: price, top: 2, at: 20s, for: 10s, read_back: product}
  - {name: launch, type: write, write: add, key: k7, absent: true, at: 30s}
  - {name: withdraw, type: write, write: drop, key: k6, at: 40s}

chaos:
  - {name: lag, type: replica-lag, lag: 200ms, at: 15s, for: 10s, recover: 20s}
  - {name: stall, type: pause-replication, at: 50s, for: 5s}
  - {name: stampede, type: expire, top: 3, at: 60s}
  - {name: hang, type: pause-shard, shard_of: k1, at: 70s, for: 3s}
  - {name: switch, type: failover, shard: 0, at: 80s, for: 10s}
  - {name: squeeze, type: limit-memory, memory: 50%, policy: allkeys-lru, at: 110s, for: 10s}
  - {name: dead, type: kill-shard, shard: 0, run: [docker, kill, c1], undo: [docker, start, c1], timeout: 20s, confirm: 5s, at: 130s, for: 10s}
  - {name: crash, type: kill-shard, shard: 0, restarts_itself: true, at: 160s, for: 5s}
  - {name: game-day, type: kill-shard, shard: 0, observe: true, at: 180s, for: 20s}
  - {name: wipe, type: flush, pattern: "product:*", at: 220s}
  - {name: slow, type: network, latency: 200ms, jitter: 50ms, toxiproxy: "http://proxy.example:8474", proxy: cache, through: "redis://proxy.example:26379", at: 230s, for: 10s}
  - {name: narrow, type: network, bandwidth: 100KB/s, toxiproxy: "http://proxy.example:8474", proxy: db, through: "postgres://proxy.example/shop", at: 230s, for: 10s}
  - {name: cut, type: network, toxic: reset, toxiproxy: "http://proxy.example:8474", proxy: app, through: "http://proxy.example:8080", at: 250s, for: 10s}
  - {name: no-workers, type: exec, run: [./pause.sh], undo: [./resume.sh], check: [./paused.sh], at: 270s, for: 10s}

assertions:
  - {metric: stale_window, read: product, max: 1s}
  - {metric: latency, percentile: 99.9, max: 250ms, except: [hang, dead]}
  - {metric: error_ratio, max: 0.1%, during: sale}
  - {metric: hit_ratio, workload: catalog, min: 90%, after: wipe, within: 20s}
  - {metric: degraded_ratio, max: 1%, from: 1s, to: 10s}
  - {metric: false_absent, max: 0%}
  - {metric: leaks, max: 0}
  - {metric: missed_own_writes, max: 0}
  - {metric: lost_writes, max: 0}
  - {metric: db_demand, max: 1000/s, every: 1s}
  - {metric: db_qps, min: 1/s, max: 900/s}
  - {metric: shard_share, max: 40%}
  - {metric: queue, max: 50}

abort:
  - {metric: error_ratio, max: 20%, for: 3s}
  - {metric: latency, percentile: 99, max: 1s, read: product}

naive:
  target.headers.X-Defences: "off"
