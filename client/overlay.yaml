# What the Go clients are generated with, on top of the documents.
overlay: 1.0.0
info: {title: Go clients, version: "1"}
actions:
  # Go ignores a new field by itself. With this, each struct would gain a map and could not be compared.
  - target: $..[?(@.additionalProperties == true && @.properties)].additionalProperties
    remove: true
