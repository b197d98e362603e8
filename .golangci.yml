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
    # A package imports only lower floors; tests may import any. Each rule denies
    # the whole module and allows what lies below, so a new package has to be given a floor.
    depguard:
      rules:
        # The test application stands for a system that someone else wrote.
        outside:
          list-mode: lax
          files:
            - "${base-path}/internal/testapp/**"
            - "${base-path}/internal/testcluster/**"
          deny:
            - pkg: github.com/cachedrill/cachedrill/
              desc: the test application shares no code with cachedrill
        ground:
          list-mode: lax
          files:
            - "!$test"
            - "${base-path}/internal/clock/**"
            - "${base-path}/internal/problem/**"
            - "${base-path}/internal/units/**"
            - "${base-path}/internal/secrets/**"
            - "${base-path}/internal/template/**"
            - "${base-path}/internal/branded/**"
            - "${base-path}/internal/command/**"
            - "${base-path}/internal/tlsconfig/**"
            - "${base-path}/internal/watchdog/**"
            - "${base-path}/internal/keyfile/**"
            - "${base-path}/internal/inputfile/**"
            - "${base-path}/internal/httpcache/**"
            - "${base-path}/internal/digest/**"
            - "${base-path}/internal/logs/**"
          allow:
            - github.com/cachedrill/cachedrill/internal/clock
            - github.com/cachedrill/cachedrill/internal/problem
            - github.com/cachedrill/cachedrill/internal/units
            - github.com/cachedrill/cachedrill/internal/secrets
            - github.com/cachedrill/cachedrill/internal/template
            - github.com/cachedrill/cachedrill/internal/branded
            - github.com/cachedrill/cachedrill/internal/command
            - github.com/cachedrill/cachedrill/internal/tlsconfig
            - github.com/cachedrill/cachedrill/internal/keyfile
            - github.com/cachedrill/cachedrill/internal/inputfile
            - github.com/cachedrill/cachedrill/internal/httpcache
            - github.com/cachedrill/cachedrill/internal/digest
          deny: &module
            - pkg: github.com/cachedrill/cachedrill/
              desc: a package imports only lower floors; see docs/architecture.md
        floor-0:
          list-mode: lax
          files:
            - "!$test"
            - "${base-path}/workloads/**"
            - "${base-path}/results/**"
            - "${base-path}/internal/yamldoc/**"
            - "${base-path}/internal/kube/**"
            - "${base-path}/internal/control/**"
            - "${base-path}/profiles/builtin/**"
          allow:
            - github.com/cachedrill/cachedrill/internal/clock
            - github.com/cachedrill/cachedrill/internal/problem
            - github.com/cachedrill/cachedrill/internal/units
            - github.com/cachedrill/cachedrill/internal/secrets
            - github.com/cachedrill/cachedrill/internal/template
            - github.com/cachedrill/cachedrill/internal/branded
            - github.com/cachedrill/cachedrill/internal/command
            - github.com/cachedrill/cachedrill/internal/tlsconfig
            - github.com/cachedrill/cachedrill/internal/keyfile
            - github.com/cachedrill/cachedrill/internal/inputfile
            - github.com/cachedrill/cachedrill/internal/httpcache
            - github.com/cachedrill/cachedrill/internal/digest
            - github.com/cachedrill/cachedrill/internal/logs
          deny: *module
        floor-1:
          list-mode: lax
          files:
            - "!$test"
            - "${base-path}/chaos/**"
            - "${base-path}/assertions/**"
            - "${base-path}/internal/shop/**"
            - "${base-path}/internal/predict/**"
          allow:
            - github.com/cachedrill/cachedrill/internal/clock
            - github.com/cachedrill/cachedrill/internal/problem
            - github.com/cachedrill/cachedrill/internal/units
            - github.com/cachedrill/cachedrill/internal/secrets
            - github.com/cachedrill/cachedrill/internal/template
            - github.com/cachedrill/cachedrill/internal/branded
            - github.com/cachedrill/cachedrill/internal/command
            - github.com/cachedrill/cachedrill/internal/tlsconfig
            - github.com/cachedrill/cachedrill/internal/keyfile
            - github.com/cachedrill/cachedrill/internal/inputfile
            - github.com/cachedrill/cachedrill/internal/httpcache
            - github.com/cachedrill/cachedrill/internal/digest
            - github.com/cachedrill/cachedrill/internal/logs
            - github.com/cachedrill/cachedrill/workloads
            - github.com/cachedrill/cachedrill/results
            - github.com/cachedrill/cachedrill/internal/yamldoc
            - github.com/cachedrill/cachedrill/internal/control
            - github.com/cachedrill/cachedrill/profiles/builtin
          deny: *module
        # Between floors 1 and 2: it reads verdicts, and reports show its causes.
        diagnose:
          list-mode: lax
          files:
            - "!$test"
            - "${base-path}/internal/diagnose/**"
          allow:
            - github.com/cachedrill/cachedrill/internal/units
            - github.com/cachedrill/cachedrill/results
            - github.com/cachedrill/cachedrill/assertions
          deny: *module
        floor-2:
          list-mode: lax
          files:
            - "!$test"
            - "${base-path}/internal/target/**"
            - "${base-path}/internal/signals/**"
            - "${base-path}/internal/model/**"
            - "${base-path}/internal/report/*.go"
            - "${base-path}/internal/fit/**"
            - "${base-path}/internal/servers/**"
            - "${base-path}/internal/valkeyctl/**"
            - "${base-path}/internal/pgctl/**"
            - "${base-path}/internal/netprobe/**"
            - "${base-path}/internal/layers/**"
            - "${base-path}/internal/journal/**"
            - "${base-path}/internal/live/**"
          allow:
            - github.com/cachedrill/cachedrill/internal/clock
            - github.com/cachedrill/cachedrill/internal/problem
            - github.com/cachedrill/cachedrill/internal/units
            - github.com/cachedrill/cachedrill/internal/secrets
            - github.com/cachedrill/cachedrill/internal/template
            - github.com/cachedrill/cachedrill/internal/branded
            - github.com/cachedrill/cachedrill/internal/command
            - github.com/cachedrill/cachedrill/internal/tlsconfig
            - github.com/cachedrill/cachedrill/internal/keyfile
            - github.com/cachedrill/cachedrill/internal/inputfile
            - github.com/cachedrill/cachedrill/internal/httpcache
            - github.com/cachedrill/cachedrill/internal/digest
            - github.com/cachedrill/cachedrill/workloads
            - github.com/cachedrill/cachedrill/results
            - github.com/cachedrill/cachedrill/internal/yamldoc
            - github.com/cachedrill/cachedrill/internal/control
            - github.com/cachedrill/cachedrill/profiles/builtin
            - github.com/cachedrill/cachedrill/chaos
            - github.com/cachedrill/cachedrill/assertions
            - github.com/cachedrill/cachedrill/internal/diagnose
            - github.com/cachedrill/cachedrill/internal/shop
            - github.com/cachedrill/cachedrill/internal/logs
            - github.com/cachedrill/cachedrill/internal/predict
          deny: *module
        floor-3:
          list-mode: lax
          files:
            - "!$test"
            - "${base-path}/internal/stack/**"
            - "${base-path}/internal/saved/**"
            - "${base-path}/internal/valkeytarget/**"
            - "${base-path}/internal/report/html/**"
            - "${base-path}/internal/compare/**"
            - "${base-path}/internal/export/**"
          allow:
            - github.com/cachedrill/cachedrill/internal/stack/ # its own parts
            - github.com/cachedrill/cachedrill/internal/clock
            - github.com/cachedrill/cachedrill/internal/problem
            - github.com/cachedrill/cachedrill/internal/units
            - github.com/cachedrill/cachedrill/internal/secrets
            - github.com/cachedrill/cachedrill/internal/template
            - github.com/cachedrill/cachedrill/internal/branded
            - github.com/cachedrill/cachedrill/internal/command
            - github.com/cachedrill/cachedrill/internal/tlsconfig
            - github.com/cachedrill/cachedrill/internal/keyfile
            - github.com/cachedrill/cachedrill/internal/inputfile
            - github.com/cachedrill/cachedrill/internal/httpcache
            - github.com/cachedrill/cachedrill/internal/digest
            - github.com/cachedrill/cachedrill/workloads
            - github.com/cachedrill/cachedrill/results
            - github.com/cachedrill/cachedrill/internal/yamldoc
            - github.com/cachedrill/cachedrill/internal/control
            - github.com/cachedrill/cachedrill/profiles/builtin
            - github.com/cachedrill/cachedrill/chaos
            - github.com/cachedrill/cachedrill/assertions
            - github.com/cachedrill/cachedrill/internal/diagnose
            - github.com/cachedrill/cachedrill/internal/shop
            - github.com/cachedrill/cachedrill/internal/logs
            - github.com/cachedrill/cachedrill/internal/predict
            - github.com/cachedrill/cachedrill/internal/target
            - github.com/cachedrill/cachedrill/internal/signals
            - github.com/cachedrill/cachedrill/internal/model
            - github.com/cachedrill/cachedrill/internal/report
            - github.com/cachedrill/cachedrill/internal/fit
            - github.com/cachedrill/cachedrill/internal/servers
            - github.com/cachedrill/cachedrill/internal/valkeyctl
            - github.com/cachedrill/cachedrill/internal/pgctl
            - github.com/cachedrill/cachedrill/internal/netprobe
            - github.com/cachedrill/cachedrill/internal/layers
            - github.com/cachedrill/cachedrill/internal/journal
            - github.com/cachedrill/cachedrill/internal/live
          deny: *module
        floor-4:
          list-mode: lax
          files:
            - "!$test"
            - "${base-path}/internal/profiles/**"
          allow:
            - github.com/cachedrill/cachedrill/internal/clock
            - github.com/cachedrill/cachedrill/internal/problem
            - github.com/cachedrill/cachedrill/internal/units
            - github.com/cachedrill/cachedrill/internal/secrets
            - github.com/cachedrill/cachedrill/internal/template
            - github.com/cachedrill/cachedrill/internal/branded
            - github.com/cachedrill/cachedrill/internal/command
            - github.com/cachedrill/cachedrill/internal/tlsconfig
            - github.com/cachedrill/cachedrill/internal/keyfile
            - github.com/cachedrill/cachedrill/internal/inputfile
            - github.com/cachedrill/cachedrill/internal/httpcache
            - github.com/cachedrill/cachedrill/internal/digest
            - github.com/cachedrill/cachedrill/workloads
            - github.com/cachedrill/cachedrill/results
            - github.com/cachedrill/cachedrill/internal/yamldoc
            - github.com/cachedrill/cachedrill/internal/control
            - github.com/cachedrill/cachedrill/profiles/builtin
            - github.com/cachedrill/cachedrill/chaos
            - github.com/cachedrill/cachedrill/assertions
            - github.com/cachedrill/cachedrill/internal/diagnose
            - github.com/cachedrill/cachedrill/internal/shop
            - github.com/cachedrill/cachedrill/internal/logs
            - github.com/cachedrill/cachedrill/internal/predict
            - github.com/cachedrill/cachedrill/internal/target
            - github.com/cachedrill/cachedrill/internal/signals
            - github.com/cachedrill/cachedrill/internal/model
            - github.com/cachedrill/cachedrill/internal/report
            - github.com/cachedrill/cachedrill/internal/fit
            - github.com/cachedrill/cachedrill/internal/servers
            - github.com/cachedrill/cachedrill/internal/valkeyctl
            - github.com/cachedrill/cachedrill/internal/pgctl
            - github.com/cachedrill/cachedrill/internal/netprobe
            - github.com/cachedrill/cachedrill/internal/layers
            - github.com/cachedrill/cachedrill/internal/journal
            - github.com/cachedrill/cachedrill/internal/live
            - github.com/cachedrill/cachedrill/internal/stack
            - github.com/cachedrill/cachedrill/internal/saved
            - github.com/cachedrill/cachedrill/internal/valkeytarget
          deny: *module
        floor-5:
          list-mode: lax
          files:
            - "!$test"
            - "${base-path}/internal/engine/**"
            - "${base-path}/internal/run/writes/**"
            - "${base-path}/internal/starter/**"
            - "${base-path}/profiles/*.go"
          allow:
            - github.com/cachedrill/cachedrill/internal/clock
            - github.com/cachedrill/cachedrill/internal/problem
            - github.com/cachedrill/cachedrill/internal/units
            - github.com/cachedrill/cachedrill/internal/secrets
            - github.com/cachedrill/cachedrill/internal/template
            - github.com/cachedrill/cachedrill/internal/branded
            - github.com/cachedrill/cachedrill/internal/command
            - github.com/cachedrill/cachedrill/internal/tlsconfig
            - github.com/cachedrill/cachedrill/internal/keyfile
            - github.com/cachedrill/cachedrill/internal/inputfile
            - github.com/cachedrill/cachedrill/internal/httpcache
            - github.com/cachedrill/cachedrill/internal/digest
            - github.com/cachedrill/cachedrill/workloads
            - github.com/cachedrill/cachedrill/results
            - github.com/cachedrill/cachedrill/internal/yamldoc
            - github.com/cachedrill/cachedrill/internal/control
            - github.com/cachedrill/cachedrill/profiles/builtin
            - github.com/cachedrill/cachedrill/chaos
            - github.com/cachedrill/cachedrill/assertions
            - github.com/cachedrill/cachedrill/internal/diagnose
            - github.com/cachedrill/cachedrill/internal/shop
            - github.com/cachedrill/cachedrill/internal/logs
            - github.com/cachedrill/cachedrill/internal/predict
            - github.com/cachedrill/cachedrill/internal/target
            - github.com/cachedrill/cachedrill/internal/signals
            - github.com/cachedrill/cachedrill/internal/model
            - github.com/cachedrill/cachedrill/internal/report
            - github.com/cachedrill/cachedrill/internal/fit
            - github.com/cachedrill/cachedrill/internal/servers
            - github.com/cachedrill/cachedrill/internal/valkeyctl
            - github.com/cachedrill/cachedrill/internal/pgctl
            - github.com/cachedrill/cachedrill/internal/netprobe
            - github.com/cachedrill/cachedrill/internal/layers
            - github.com/cachedrill/cachedrill/internal/journal
            - github.com/cachedrill/cachedrill/internal/live
            - github.com/cachedrill/cachedrill/internal/stack
            - github.com/cachedrill/cachedrill/internal/saved
            - github.com/cachedrill/cachedrill/internal/valkeytarget
            - github.com/cachedrill/cachedrill/internal/profiles
            - github.com/cachedrill/cachedrill/internal/run/writes
          deny: *module
        floor-6:
          list-mode: lax
          files:
            - "!$test"
            - "${base-path}/internal/capacity/**"
            - "${base-path}/internal/fleet/**"
            - "${base-path}/internal/figures/**"
            - "${base-path}/internal/bench/**"
            - "${base-path}/internal/release/**"
          allow:
            - github.com/cachedrill/cachedrill/internal/clock
            - github.com/cachedrill/cachedrill/internal/problem
            - github.com/cachedrill/cachedrill/internal/units
            - github.com/cachedrill/cachedrill/internal/secrets
            - github.com/cachedrill/cachedrill/internal/template
            - github.com/cachedrill/cachedrill/internal/branded
            - github.com/cachedrill/cachedrill/internal/command
            - github.com/cachedrill/cachedrill/internal/tlsconfig
            - github.com/cachedrill/cachedrill/internal/keyfile
            - github.com/cachedrill/cachedrill/internal/inputfile
            - github.com/cachedrill/cachedrill/internal/httpcache
            - github.com/cachedrill/cachedrill/internal/digest
            - github.com/cachedrill/cachedrill/workloads
            - github.com/cachedrill/cachedrill/results
            - github.com/cachedrill/cachedrill/internal/yamldoc
            - github.com/cachedrill/cachedrill/internal/control
            - github.com/cachedrill/cachedrill/profiles/builtin
            - github.com/cachedrill/cachedrill/chaos
            - github.com/cachedrill/cachedrill/assertions
            - github.com/cachedrill/cachedrill/internal/diagnose
            - github.com/cachedrill/cachedrill/internal/shop
            - github.com/cachedrill/cachedrill/internal/logs
            - github.com/cachedrill/cachedrill/internal/predict
            - github.com/cachedrill/cachedrill/internal/target
            - github.com/cachedrill/cachedrill/internal/signals
            - github.com/cachedrill/cachedrill/internal/model
            - github.com/cachedrill/cachedrill/internal/report
            - github.com/cachedrill/cachedrill/internal/fit
            - github.com/cachedrill/cachedrill/internal/servers
            - github.com/cachedrill/cachedrill/internal/valkeyctl
            - github.com/cachedrill/cachedrill/internal/pgctl
            - github.com/cachedrill/cachedrill/internal/netprobe
            - github.com/cachedrill/cachedrill/internal/layers
            - github.com/cachedrill/cachedrill/internal/journal
            - github.com/cachedrill/cachedrill/internal/live
            - github.com/cachedrill/cachedrill/internal/stack
            - github.com/cachedrill/cachedrill/internal/saved
            - github.com/cachedrill/cachedrill/internal/valkeytarget
            - github.com/cachedrill/cachedrill/internal/starter
            - github.com/cachedrill/cachedrill/internal/profiles
            - github.com/cachedrill/cachedrill/internal/run/writes
            - github.com/cachedrill/cachedrill/internal/engine
          deny: *module

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
