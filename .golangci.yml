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
            - ${base-path}/handler/*.go
            - "!$test"
          allow:
            - github.com/gopf-dev/gopf/finalizer$
            - github.com/gopf-dev/gopf/internal/registry$
            - github.com/gopf-dev/gopf/status$
            - github.com/gopf-dev/gopf/timer$
          deny:
            - pkg: github.com/gopf-dev/gopf
              desc: handler imports only timer, finalizer, status and internal/registry
        external:
          list-mode: lax
          files:
            - ${base-path}/handler/external/**
            - "!$test"
          allow:
            - github.com/gopf-dev/gopf/handler$
            - github.com/gopf-dev/gopf/internal/data
            - github.com/gopf-dev/gopf/internal/object
            - github.com/gopf-dev/gopf/internal/stored
            - github.com/gopf-dev/gopf/internal/registry$
          deny:
            - pkg: github.com/gopf-dev/gopf
              desc: a resource is a handler, and reaches the engine through internal/registry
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
            - pkg: github.com/gopf-dev/gopf/internal/testenv
              desc: an operator links no test code
            - pkg: github.com/gopf-dev/gopf/internal/image
              desc: an operator does not link what builds its image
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
        # The layers of internal, from the bottom. docs/architecture.md has the picture.
        layer-data:
          list-mode: lax
          files:
            - ${base-path}/internal/data/**
            - "!$test"
          allow:
            - github.com/gopf-dev/gopf/finalizer$
            - github.com/gopf-dev/gopf/status$
            - github.com/gopf-dev/gopf/timer$
            - github.com/gopf-dev/gopf/internal/data
          deny:
            - pkg: github.com/gopf-dev/gopf
              desc: data knows nothing of gopf
        layer-object:
          list-mode: lax
          files:
            - ${base-path}/internal/object/**
            - "!$test"
          allow:
            - github.com/gopf-dev/gopf/finalizer$
            - github.com/gopf-dev/gopf/status$
            - github.com/gopf-dev/gopf/timer$
            - github.com/gopf-dev/gopf/internal/data
            - github.com/gopf-dev/gopf/internal/object
          deny:
            - pkg: github.com/gopf-dev/gopf
              desc: object stands on data alone
        layer-stored:
          list-mode: lax
          files:
            - ${base-path}/internal/stored/**
            - "!$test"
          allow:
            - github.com/gopf-dev/gopf/finalizer$
            - github.com/gopf-dev/gopf/status$
            - github.com/gopf-dev/gopf/timer$
            - github.com/gopf-dev/gopf/internal/data
            - github.com/gopf-dev/gopf/internal/object
            - github.com/gopf-dev/gopf/internal/stored
          deny:
            - pkg: github.com/gopf-dev/gopf
              desc: stored formats stand on object and data
        layer-kube:
          list-mode: lax
          files:
            - ${base-path}/internal/kube/**
            - "!$test"
          allow:
            - github.com/gopf-dev/gopf/finalizer$
            - github.com/gopf-dev/gopf/status$
            - github.com/gopf-dev/gopf/timer$
            - github.com/gopf-dev/gopf/internal/data
            - github.com/gopf-dev/gopf/internal/object
            - github.com/gopf-dev/gopf/internal/kube
          deny:
            - pkg: github.com/gopf-dev/gopf
              desc: kube knows no handlers
        layer-registry:
          list-mode: lax
          files:
            - ${base-path}/internal/registry/**
            - "!$test"
          allow:
            - github.com/gopf-dev/gopf/finalizer$
            - github.com/gopf-dev/gopf/status$
            - github.com/gopf-dev/gopf/timer$
            - github.com/gopf-dev/gopf/internal/data
            - github.com/gopf-dev/gopf/internal/object
            - github.com/gopf-dev/gopf/internal/stored
            - github.com/gopf-dev/gopf/internal/registry
          deny:
            - pkg: github.com/gopf-dev/gopf
              desc: registry talks to no server
        layer-children:
          list-mode: lax
          files:
            - ${base-path}/internal/children/**
            - "!$test"
          allow:
            - github.com/gopf-dev/gopf/finalizer$
            - github.com/gopf-dev/gopf/status$
            - github.com/gopf-dev/gopf/timer$
            - github.com/gopf-dev/gopf/internal/data
            - github.com/gopf-dev/gopf/internal/object
            - github.com/gopf-dev/gopf/internal/stored
            - github.com/gopf-dev/gopf/internal/kube
            - github.com/gopf-dev/gopf/internal/registry
            - github.com/gopf-dev/gopf/internal/children
          deny:
            - pkg: github.com/gopf-dev/gopf
              desc: children serves the engine and knows nothing of it
        layer-related:
          list-mode: lax
          files:
            - ${base-path}/internal/related/**
            - "!$test"
          allow:
            - github.com/gopf-dev/gopf/finalizer$
            - github.com/gopf-dev/gopf/status$
            - github.com/gopf-dev/gopf/timer$
            - github.com/gopf-dev/gopf/internal/data
            - github.com/gopf-dev/gopf/internal/object
            - github.com/gopf-dev/gopf/internal/stored
            - github.com/gopf-dev/gopf/internal/kube
            - github.com/gopf-dev/gopf/internal/registry
          deny:
            - pkg: github.com/gopf-dev/gopf
              desc: related serves the engine and knows nothing of it
        layer-webhook:
          list-mode: lax
          files:
            - ${base-path}/internal/webhook/**
            - "!$test"
          allow:
            - github.com/gopf-dev/gopf/finalizer$
            - github.com/gopf-dev/gopf/status$
            - github.com/gopf-dev/gopf/timer$
            - github.com/gopf-dev/gopf/internal/data
            - github.com/gopf-dev/gopf/internal/object
            - github.com/gopf-dev/gopf/internal/stored
            - github.com/gopf-dev/gopf/internal/kube
            - github.com/gopf-dev/gopf/internal/registry
            - github.com/gopf-dev/gopf/internal/webhook
          deny:
            - pkg: github.com/gopf-dev/gopf
              desc: webhook works without the engine
        layer-deploy:
          list-mode: lax
          files:
            - ${base-path}/internal/deploy/**
            - "!$test"
          allow:
            - github.com/gopf-dev/gopf/finalizer$
            - github.com/gopf-dev/gopf/status$
            - github.com/gopf-dev/gopf/timer$
            - github.com/gopf-dev/gopf/internal/data
            - github.com/gopf-dev/gopf/internal/object
            - github.com/gopf-dev/gopf/internal/stored
            - github.com/gopf-dev/gopf/internal/kube
            - github.com/gopf-dev/gopf/internal/registry
            - github.com/gopf-dev/gopf/internal/webhook
            - github.com/gopf-dev/gopf/internal/deploy
          deny:
            - pkg: github.com/gopf-dev/gopf
              desc: deploy works without the engine
        layer-engine:
          list-mode: lax
          files:
            - ${base-path}/internal/engine/**
            - "!$test"
          allow:
            - github.com/gopf-dev/gopf/finalizer$
            - github.com/gopf-dev/gopf/status$
            - github.com/gopf-dev/gopf/timer$
            - github.com/gopf-dev/gopf/internal/data
            - github.com/gopf-dev/gopf/internal/object
            - github.com/gopf-dev/gopf/internal/stored
            - github.com/gopf-dev/gopf/internal/kube
            - github.com/gopf-dev/gopf/internal/registry
            - github.com/gopf-dev/gopf/internal/children
            - github.com/gopf-dev/gopf/internal/related
            - github.com/gopf-dev/gopf/internal/engine
          deny:
            - pkg: github.com/gopf-dev/gopf
              desc: the engine knows nothing of the process around it
        layer-operator:
          list-mode: lax
          files:
            - ${base-path}/internal/operator/**
            - "!$test"
          allow:
            - github.com/gopf-dev/gopf/finalizer$
            - github.com/gopf-dev/gopf/status$
            - github.com/gopf-dev/gopf/timer$
            - github.com/gopf-dev/gopf/internal/data
            - github.com/gopf-dev/gopf/internal/object
            - github.com/gopf-dev/gopf/internal/stored
            - github.com/gopf-dev/gopf/internal/kube
            - github.com/gopf-dev/gopf/internal/registry
            - github.com/gopf-dev/gopf/internal/children
            - github.com/gopf-dev/gopf/internal/related
            - github.com/gopf-dev/gopf/internal/webhook
            - github.com/gopf-dev/gopf/internal/deploy
            - github.com/gopf-dev/gopf/internal/engine
            - github.com/gopf-dev/gopf/internal/operator
          deny:
            - pkg: github.com/gopf-dev/gopf
              desc: operator is below cli, runtime and test code
        layer-cli:
          list-mode: lax
          files:
            - ${base-path}/internal/cli/**
            - "!$test"
          allow:
            - github.com/gopf-dev/gopf/finalizer$
            - github.com/gopf-dev/gopf/status$
            - github.com/gopf-dev/gopf/timer$
            - github.com/gopf-dev/gopf/internal/data
            - github.com/gopf-dev/gopf/internal/object
            - github.com/gopf-dev/gopf/internal/stored
            - github.com/gopf-dev/gopf/internal/kube
            - github.com/gopf-dev/gopf/internal/registry
            - github.com/gopf-dev/gopf/internal/children
            - github.com/gopf-dev/gopf/internal/related
            - github.com/gopf-dev/gopf/internal/webhook
            - github.com/gopf-dev/gopf/internal/deploy
            - github.com/gopf-dev/gopf/internal/engine
            - github.com/gopf-dev/gopf/internal/operator
            - github.com/gopf-dev/gopf/internal/cli
          deny:
            - pkg: github.com/gopf-dev/gopf
              desc: cli is below runtime and test code
        planner:
          list-mode: lax
          files:
            - ${base-path}/internal/engine/plan/**
            - ${base-path}/internal/engine/draft/**
            - "!$test"
          deny:
            - pkg: sync
              desc: one worker owns an object's state, so the planner needs no lock
            - pkg: net/http
              desc: the planner returns effects, and the engine carries them out
            - pkg: k8s.io/client-go
              desc: the planner returns effects, and the engine carries them out
        layer-adapt:
          list-mode: lax
          files:
            - ${base-path}/internal/adapt/**
            - "!$test"
          allow:
            - github.com/gopf-dev/gopf/internal/data
            - github.com/gopf-dev/gopf/internal/registry$
          deny:
            - pkg: github.com/gopf-dev/gopf
              desc: adapters reach the engine through the registry
        public-only:
          list-mode: lax
          files:
            - ${base-path}/adapter/**
            - ${base-path}/examples/**
            - "!$test"
          allow:
            - github.com/gopf-dev/gopf/internal/adapt$
          deny:
            - pkg: github.com/gopf-dev/gopf/internal
              desc: adapters use only what a user can import, and internal/adapt
        example-tests:
          list-mode: lax
          files:
            - ${base-path}/examples/**
          deny:
            - pkg: github.com/gopf-dev/gopf/internal
              desc: a user can copy an example with its test
