# Ordinary traffic, and what may be done. The bounds are in site.yaml.
include: site.yaml
duration: 20s
workloads:
  - {name: visitors, type: zipf, rate: 10/s}
explore:
  max_rate: 200/s
  faults:
    - type: network
      latency: 300ms
      toxiproxy: &api http://127.0.0.1:28402
      proxy: origin
      through: &origin http://127.0.0.1:28401/all
    - {type: network, bandwidth: 2KB/s, toxiproxy: *api, proxy: origin, through: *origin}
    - {type: network, toxic: reset, toxiproxy: *api, proxy: origin, through: *origin}
