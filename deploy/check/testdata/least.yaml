# The least that installs.
redis:
  url: {existingSecret: mine, key: redis-url}
gateway:
  image: shardkeel-gateway:0.1.0
  apiKeys: {existingSecret: mine, key: api-keys}
workers:
  main:
    image: shardkeel-worker:0.1.0
