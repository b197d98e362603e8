# A large retailer at its peak, for measuring the simulator: 1.8 million lookups a second.
duration: 1m
shop:
  servers: 60
  workers: 200
  entries:
    product: {ttl: 1h, size: 4kb, query_time: 3ms}
    price: {ttl: 10m, size: 200b, query_time: 1ms}
    stock: {ttl: 30s, size: 64b, query_time: 1ms}
    reviews: {ttl: 6h, size: 12kb, query_time: {median: 8ms, p99: 40ms}}
  cache: {shards: 12, replicas: 1, max_ops: 400000/s, memory: 13gb, bandwidth: 25Gbit/s}
  database: {replicas: 4, connections: 100}
  defences: [single-flight, jitter]
keys: {count: 5000000, format: "k${n}"}
workloads:
  - {name: pages, type: zipf, exponent: 0.9, rate: 450000/s}
assertions:
  - {metric: error_ratio, max: 0.1%}
  - {metric: latency, percentile: 99, max: 250ms, every: 1s}
