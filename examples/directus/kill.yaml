# Valkey dies, and its supervisor starts it again six seconds later.
include: api.yaml
duration: 18s
target:
  timeout: 3s
  reads:
    recipe: {path: "/items/recipes/${id}", session: cook, value: {json: data.minutes}, hit: {header: X-Cache, equals: HIT}}
workloads:
  - {name: cooks, type: hot-key, keys: ["1", "2", "3", "4", "5"], rate: 8/s}
chaos:
  - {name: crash, type: kill-shard, shard: 0, restarts_itself: true, at: 4s, for: 6s}
assertions:
  - {metric: error_ratio, max: 1%}
