version: "2"

run:
  build-tags: [full]
  allow-parallel-runners: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gochecknoinits
    - gocritic
    - intrange
    - makezero
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - rowserrcheck
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    # The arrows of docs/design.md. Each layer imports, of this module, only what it lists.
    depguard:
      rules:
        job:
          files: ["**/internal/job/*.go", "!$test"]
          list-mode: lax
          deny: [{ pkg: github.com/shardcar/shardcar, desc: see the layers in docs/design.md }]
          allow:
            - github.com/shardcar/shardcar/internal/clip
            - github.com/shardcar/shardcar/internal/schedule
        source:
          files: ["**/internal/source/*.go", "!$test"]
          list-mode: lax
          deny: [{ pkg: github.com/shardcar/shardcar, desc: see the layers in docs/design.md }]
          allow:
            - github.com/shardcar/shardcar/internal/job
        dispatch:
          files: ["**/internal/dispatch/*.go", "!$test"]
          list-mode: lax
          deny: [{ pkg: github.com/shardcar/shardcar, desc: see the layers in docs/design.md }]
          allow:
            - github.com/shardcar/shardcar/internal/heap
            - github.com/shardcar/shardcar/internal/job
        health:
          files: ["**/internal/health/*.go", "!$test"]
          list-mode: lax
          deny: [{ pkg: github.com/shardcar/shardcar, desc: see the layers in docs/design.md }]
          allow:
            - github.com/shardcar/shardcar/internal/api
            - github.com/shardcar/shardcar/internal/history/query
            - github.com/shardcar/shardcar/internal/job
            - github.com/shardcar/shardcar/internal/source
        registry:
          files: ["**/internal/registry/**", "!$test"]
          list-mode: lax
          deny: [{ pkg: github.com/shardcar/shardcar, desc: see the layers in docs/design.md }]
          allow:
            - github.com/shardcar/shardcar/internal/registry
        history:
          files: ["**/internal/history/**", "!$test"]
          list-mode: lax
          deny: [{ pkg: github.com/shardcar/shardcar, desc: see the layers in docs/design.md }]
          allow:
            - github.com/shardcar/shardcar/internal/clip
            - github.com/shardcar/shardcar/internal/history
            - github.com/shardcar/shardcar/internal/job
            - github.com/shardcar/shardcar/internal/registry
            - github.com/shardcar/shardcar/internal/schedule
        config:
          files: ["**/internal/config/*.go", "!$test"]
          list-mode: lax
          deny: [{ pkg: github.com/shardcar/shardcar, desc: see the layers in docs/design.md }]
          allow:
            - github.com/shardcar/shardcar/internal/access
            - github.com/shardcar/shardcar/internal/clip
            - github.com/shardcar/shardcar/internal/job
            - github.com/shardcar/shardcar/internal/schedule
        webhook:
          files: ["**/webhook/*.go", "!$test"]
          list-mode: lax
          deny: [{ pkg: github.com/shardcar/shardcar, desc: see the layers in docs/design.md }]
          allow:
            - github.com/shardcar/shardcar/internal/clip
            - github.com/shardcar/shardcar/internal/job
            - github.com/shardcar/shardcar/internal/supervisor
            - github.com/shardcar/shardcar/internal/taskjson
        taskjson:
          files: ["**/internal/taskjson/*.go", "!$test"]
          list-mode: lax
          deny: [{ pkg: github.com/shardcar/shardcar, desc: see the layers in docs/design.md }]
          allow:
            - github.com/shardcar/shardcar/internal/clip
            - github.com/shardcar/shardcar/internal/job
            - github.com/shardcar/shardcar/internal/schedule
        coord:
          files: ["**/coord/*.go", "!$test"]
          list-mode: lax
          deny: [{ pkg: github.com/shardcar/shardcar, desc: see the layers in docs/design.md }]
          allow:
            - github.com/shardcar/shardcar/internal/access
            - github.com/shardcar/shardcar/internal/export
            - github.com/shardcar/shardcar/internal/history
            - github.com/shardcar/shardcar/internal/job
            - github.com/shardcar/shardcar/internal/registry$
            - github.com/shardcar/shardcar/internal/source
        operate:
          files: ["**/internal/operate/*.go", "!$test"]
          list-mode: lax
          deny: [{ pkg: github.com/shardcar/shardcar, desc: see the layers in docs/design.md }]
          allow:
            - github.com/shardcar/shardcar/internal/access
            - github.com/shardcar/shardcar/coord
            - github.com/shardcar/shardcar/internal/api
            - github.com/shardcar/shardcar/internal/clip
            - github.com/shardcar/shardcar/internal/config
            - github.com/shardcar/shardcar/internal/health
            - github.com/shardcar/shardcar/internal/history
            - github.com/shardcar/shardcar/internal/job
            - github.com/shardcar/shardcar/internal/registry$
            - github.com/shardcar/shardcar/internal/source
            - github.com/shardcar/shardcar/internal/taskjson
            - github.com/shardcar/shardcar/internal/workflow
        workflow:
          files: ["**/internal/workflow/*.go", "!$test"]
          list-mode: lax
          deny: [{ pkg: github.com/shardcar/shardcar, desc: see the layers in docs/design.md }]
          allow:
            - github.com/shardcar/shardcar/coord
            - github.com/shardcar/shardcar/internal/job
            - github.com/shardcar/shardcar/internal/source
        admin:
          files: ["**/internal/admin/*.go", "!$test"]
          list-mode: lax
          deny: [{ pkg: github.com/shardcar/shardcar, desc: see the layers in docs/design.md }]
          allow:
            - github.com/shardcar/shardcar/internal/access
            - github.com/shardcar/shardcar/internal/api
            - github.com/shardcar/shardcar/internal/job
            - github.com/shardcar/shardcar/internal/schedule
            - github.com/shardcar/shardcar/internal/taskjson
        pure:
          files: ["**/internal/job/*.go", "**/internal/source/*.go", "**/internal/health/*.go", "!$test"]
          list-mode: lax
          deny:
            - { pkg: context, desc: decisions do no I/O and draw no random numbers }
            - { pkg: crypto/rand, desc: decisions do no I/O and draw no random numbers }
            - { pkg: log, desc: decisions do no I/O and draw no random numbers }
            - { pkg: math/rand, desc: decisions do no I/O and draw no random numbers }
            - { pkg: net, desc: decisions do no I/O and draw no random numbers }
            - { pkg: os, desc: decisions do no I/O and draw no random numbers }
            - { pkg: sync, desc: decisions do no I/O and draw no random numbers }
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allow-types-before: "*testing.T,testing.TB" }]
        - name: context-keys-type
        - name: dot-imports
        - name: error-return
        - name: error-strings
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unexported-return
        - name: unreachable-code
        - name: var-naming
  exclusions:
    # Errors from Close, Flush, printing and the like may go unchecked.
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
