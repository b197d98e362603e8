# One forecast is in demand for longer than its copy lasts.
include: site.yaml
duration: 18s
workloads:
  - {name: visitors, type: zipf, rate: 10/s}
  - {name: storm, type: hot-key, key: "1", at: 2s, stages: [{rate: 150/s, over: 2s}]}
