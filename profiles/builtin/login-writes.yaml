version: 1
name: login-writes
description: Every successful login writes to the database, only to say that nothing failed
seed: 42
duration: 22s

# Three failures in a row lock an account, so with --naive every attempt is recorded.
# cache-logins remembers a success and skips the writes for those that follow it.
# The danger is a failure that cannot remove the cached success. Here an account is guessed at
# while its shard hangs, and must be locked when the shard returns with its entries intact.
shop:
  warm: none
  defences: [cache-logins]

keys: {count: 50, format: "k${n}"}

workloads:
  - {name: regulars, type: hot-key, keys: [k1, k2, k3, k4, k5, k6, k7, k8, k9, k10], read: login, rate: 300/s}
  - {name: owner, type: hot-key, key: k50, read: login, rate: 5/s, for: 6s}
  - {name: guesses, type: hot-key, key: k50, read: wrong-password, rate: 4/s, arrivals: even, at: 9s, for: 1500ms}
  - {name: intruder, type: hot-key, key: k50, read: login, rate: 5/s, arrivals: even, at: 13s}

chaos:
  - {name: hang, type: pause-shard, shard_of: k50, at: 8s, for: 5s}

assertions:
  - {metric: login_writes, max: 60/s, from: 2s, to: 8s}
  # The login route counts "locked" as degraded. The right password must not open the
  # locked account even once, and nobody else may be locked out.
  - {metric: degraded_ratio, workload: intruder, min: 100%}
  - {metric: degraded_ratio, workload: regulars, max: 0%}
  # Logins work without the cache, and stop writing when it is back.
  - {metric: error_ratio, max: 1%}
  - {metric: login_writes, max: 60/s, from: 17s}
