generator:
  features:
    disable_all: true
    enable:
      - paths/client
      - client/request/validation
