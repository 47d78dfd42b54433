package: main
output: client.gen.go
generate:
  client: true
  models: true
