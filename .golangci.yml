version: "2"

run:
  allow-serial-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/gopf-dev/gopf]

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, misspell, nolintlint, revive, unconvert]
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
    # Which of our packages may import which. In a lax list, the longest match wins.
    depguard:
      rules:
        standalone:
          list-mode: lax
          files:
            - ${base-path}/timer/**
            - ${base-path}/finalizer/**
            - ${base-path}/status/**
            - "!$test"
          deny:
            - pkg: github.com/gopf-dev/gopf
              desc: timer, finalizer and status are usable alone
        handler:
          list-mode: lax
          files:
            - ${base-path}/handler/**
            - "!$test"
          allow:
            - github.com/gopf-dev/gopf/finalizer$
            - github.com/gopf-dev/gopf/internal/registry$
            - github.com/gopf-dev/gopf/status$
            - github.com/gopf-dev/gopf/timer$
          deny:
            - pkg: github.com/gopf-dev/gopf
              desc: handler imports only timer, finalizer, status and internal/registry
        runtime:
          list-mode: lax
          files:
            - ${base-path}/runtime/*.go
            - "!$test"
          deny:
            - pkg: github.com/gopf-dev/gopf/adapter
              desc: an operator links no adapter unless it asks for one
            - pkg: github.com/gopf-dev/gopf/runtime/operatortest
              desc: an operator links no test code
            - pkg: github.com/gopf-dev/gopf/internal/testenv/sandbox
              desc: an operator links no test code
            - pkg: github.com/gopf-dev/gopf/internal/testenv/faultproxy
              desc: an operator links no test code
        operatortest:
          list-mode: lax
          files:
            - ${base-path}/runtime/operatortest/**
            - "!$test"
          allow:
            - github.com/gopf-dev/gopf/internal/
            - github.com/gopf-dev/gopf/runtime$
            - github.com/gopf-dev/gopf/status$
          deny:
            - pkg: github.com/gopf-dev/gopf
              desc: the test kit imports only runtime, status and internal packages
        internal:
          list-mode: lax
          files:
            - ${base-path}/internal/**
            - "!$test"
          deny:
            - pkg: github.com/gopf-dev/gopf/runtime
              desc: runtime wires the internal packages together, never the reverse
        public-only:
          list-mode: lax
          files:
            - ${base-path}/adapter/**
            - ${base-path}/examples/**
            - "!$test"
          allow:
            - github.com/gopf-dev/gopf/internal/data/textfile$
          deny:
            - pkg: github.com/gopf-dev/gopf/internal
              desc: adapters and examples use only what a user can import
        example-tests:
          list-mode: lax
          files:
            - ${base-path}/examples/**
          deny:
            - pkg: github.com/gopf-dev/gopf/internal
              desc: a user can copy an example with its test
