# The most popular bicycle gets a new price in the admin, while the replica is a second behind.
include: shop.yaml
duration: 16s
chaos:
  - {name: lag, type: replica-lag, lag: 1s, at: 1s, for: 9s}
assertions:
  - {metric: stale_window, max: 2s}
  - {metric: db_qps, max: 200/s}
  - {metric: error_ratio, max: 1%}
