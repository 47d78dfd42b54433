version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - exhaustive
    - nolintlint
    - revive
    - sloglint
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      # Unchecked errors of Close, Flush and printing, which leave nothing to do.
      - std-error-handling

formatters:
  enable:
    - gofumpt
  settings:
    gofumpt:
      module-path: github.com/shardkeel/shardkeel

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
