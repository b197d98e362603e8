# The same sale on an undefended shop whose busiest shard is dead, for measuring the simulator.
duration: 2m
shop: {}
workloads:
  - {name: catalog, type: zipf, rate: 20000/s}
  - {name: sale, type: hot-key, key: k7, rate: 12000/s}
chaos:
  - {name: shard-b, type: kill-shard, shard_of: k7}
assertions:
  - {metric: db_demand, min: 10000/s}
