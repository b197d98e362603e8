include: api.yaml
duration: 20s
target:
  reads:
    recipe: {path: "/items/recipes/${id}", session: cook, value: &at {json: data.minutes}, hit: {header: X-Cache, equals: HIT}}
    stored: {path: "/items/recipes/${id}?fields=minutes", session: cook, value: *at, headers: {Cache-Control: no-store}}
  writes:
    minutes:
      session: cook
      method: PATCH
      path: "/items/recipes/${id}?fields=id"
      body: '{"minutes": ${value}}'
      seen_by: [recipe]
      restore_from: stored
workloads:
  - {name: cooks, type: zipf, read: recipe, rate: 4/s}
  - {name: edits, type: write, keys: ["1", "2", "99", "100"]}
explore:
  max_rate: 32/s # half of it is kept for the extra reads of a trial that writes
  faults:
    - flush
    - pause-shard
    - {type: kill-shard, restarts_itself: true}
    - {type: network, latency: 100ms, jitter: 50ms, toxiproxy: &api "http://127.0.0.1:28303", proxy: postgres,
       through: &db "postgres://drill:${env:DRILL_PASSWORD}@127.0.0.1:28302/app"}
    - {type: network, bandwidth: 200KB/s, toxiproxy: *api, proxy: postgres, through: *db}
assertions:
  - {metric: stale_window, max: 3s}
  - {metric: error_ratio, max: 1%}
