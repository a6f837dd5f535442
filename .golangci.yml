version: "2"
run:
  tests: true
linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
  exclusions:
    presets:
      - std-error-handling
  settings:
    # The arrows between the packages. A name that ends in $ leaves out the packages below it.
    depguard:
      rules:
        words-of-the-core:
          files: ["**/internal/core/{job,limits,record}/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/pvegate/pvegate/internal/pve$]
        parts-of-the-core:
          files: ["**/internal/core/{event,ids,locks,pace}/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/pvegate/pvegate/internal/core/event
            - github.com/pvegate/pvegate/internal/core/job
            - github.com/pvegate/pvegate/internal/core/limits
            - github.com/pvegate/pvegate/internal/core/record
        core:
          files: ["**/internal/core/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/pvegate/pvegate/internal/core/, github.com/pvegate/pvegate/internal/pve$]
        old-formats:
          files: ["$all", "!**/internal/store/**", "!**/internal/gateway/**", "!**/cmd/**", "!$test"]
          deny:
            - pkg: github.com/pvegate/pvegate/internal/store/migrate
              desc: only the store, and what opens it, may know that there were other formats
        simulator:
          files: ["**/internal/pvesim/*.go", "!$test"]
          list-mode: lax
          allow: [github.com/pvegate/pvegate/internal/pvesim/]
          deny:
            - pkg: github.com/pvegate/pvegate/
              desc: the simulator is the oracle, so it shares no code with what it judges
formatters:
  enable:
    - gofmt
