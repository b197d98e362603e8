# A long recipe is changed while someone is reading it from the database, over a narrow link.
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
  - {name: edit, type: write, key: "100", at: 5s}
  - {name: later-readers, type: hot-key, key: "100", read: recipe, rate: 2/s, at: 10s}
chaos:
  - {name: cold, type: flush, at: 3s}
  - name: narrow-link
    type: network
    bandwidth: 200KB/s
    toxiproxy: http://127.0.0.1:28303
    proxy: postgres
    through: "postgres://drill:${env:DRILL_PASSWORD}@127.0.0.1:28302/app"
    for: 8s
assertions:
  - {metric: stale_window, max: 6s}
