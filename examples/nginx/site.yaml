target:
  url: http://127.0.0.1:28400
  reads:
    forecast: {path: "/forecasts/${id}", value: {json: wind}, hit: nginx}
keys: {count: 20}
signals:
  db_demand: {scrape: "http://127.0.0.1:28403/metrics", counter: origin_requests_total}
assertions:
  - {metric: db_demand, max: 30/s, every: 1s}
  - {metric: error_ratio, max: 1%}
