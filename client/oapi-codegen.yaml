package: client
output: client.gen.go
generate:
  client: true
  models: true
compatibility:
  # Otherwise a new enum could rename the constants of an old one.
  always-prefix-enum-values: true
output-options:
  # An HTTP client cannot use a WebSocket.
  exclude-operation-ids: [openSocket]
  name-normalizer: ToCamelCaseWithInitialisms
  overlay:
    path: overlay.yaml
