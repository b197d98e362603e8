# The cache is emptied between a write and its restore. The same Valkey holds logins and a queue.
include: shop.yaml
duration: 14s
chaos:
  - {name: flush, type: flush, at: 10s}
assertions:
  - {metric: stale_window, max: 2s}
  - {metric: error_ratio, max: 1%}
