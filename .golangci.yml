version: "2"

run:
  timeout: 10m

linters:
  default: none
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errcheck
    - errorlint
    - gocritic
    - govet
    - ineffassign
    - misspell
    - nolintlint
    - revive
    - staticcheck
    - unconvert
    - unparam
    - unused
    - usestdlibvars
    - wastedassign
  exclusions:
    presets:
      - std-error-handling
    rules:
      # A test's helper may well be called with one value only.
      - path: _test\.go
        linters: [unparam, bodyclose]
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: blank-imports
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: error-strings
        - name: errorf
        - name: exported
        - name: file-length-limit
          exclude: [TEST]
          arguments: [{max: 600}]
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unreachable-code
        - name: var-declaration
        - name: var-naming
    depguard:
      rules:
        base:
          list-mode: lax
          files: ["!$test", "${base-path}/internal/base/**"]
          allow: [github.com/cachedrill/cachedrill/internal/base/]
          deny:
            - {pkg: github.com/cachedrill/cachedrill/, desc: base imports nothing else of ours}
        drivers:
          list-mode: lax
          files:
            - "!$test"
            - "!${base-path}/internal/driver/drivers/**"
            - "!${base-path}/internal/shop/stack/**"
            - "!${base-path}/internal/target/valkeytarget/**"
          deny:
            - {pkg: github.com/cachedrill/cachedrill/internal/system/valkeyctl, desc: &table reach a driver through driver/drivers}
            - {pkg: github.com/cachedrill/cachedrill/internal/system/memcachedctl, desc: *table}
            - {pkg: github.com/cachedrill/cachedrill/internal/system/pgctl, desc: *table}
            - {pkg: github.com/cachedrill/cachedrill/internal/system/mysqlctl, desc: *table}
            - {pkg: github.com/cachedrill/cachedrill/internal/target/valkeytarget, desc: *table}
            - {pkg: github.com/cachedrill/cachedrill/internal/target/httptarget, desc: *table}
        engine:
          list-mode: lax
          files: ["!$test", "${base-path}/internal/run/{engine,dispatch,preflight,writes}/**"]
          deny:
            - {pkg: github.com/cachedrill/cachedrill/internal/report, desc: the engine only records}
            - {pkg: github.com/cachedrill/cachedrill/internal/shop, desc: to the engine the shop is a target like any other}
            - {pkg: net/http, desc: read the reply's class}
        dev:
          list-mode: lax
          files: ["!$test", "!${base-path}/internal/dev/**"]
          deny:
            - {pkg: github.com/cachedrill/cachedrill/internal/dev/, desc: only tests import dev}
        outsiders:
          list-mode: lax
          files: ["!$test", "${base-path}/internal/dev/testapp/**", "${base-path}/internal/dev/testcluster/**"]
          deny:
            - {pkg: github.com/cachedrill/cachedrill/, desc: these stand for software that someone else wrote}

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
