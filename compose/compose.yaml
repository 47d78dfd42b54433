# Redis, two gateways and three workers, published on 127.0.0.1. In this directory:
#
#     docker compose up -d
#
# ../docs/containers.md lists the variables. Keep to what docker-compose 1.29 knows too.

x-build: &build
  context: ..
  args:
    GO_IMAGE: ${GO_IMAGE:-golang:1.26}
    BASE_IMAGE: ${BASE_IMAGE:-scratch}

x-service: &service
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Longer than SHARDKEEL_DRAIN_TIMEOUT, so that no hand-off is cut short.
  stop_grace_period: 15s

x-program: &program
  <<: *service
  # The programs would wait for Redis by themselves. This makes it stop last.
  depends_on: [redis]

x-gateway: &gateway
  <<: *program
  build:
    <<: *build
    target: gateway
  environment:
    SHARDKEEL_REDIS_URL: redis://redis:6379
    SHARDKEEL_API_KEYS: ${SHARDKEEL_API_KEYS:-}
    # Open only while there are no keys: keys that are set are always required.
    SHARDKEEL_AUTH: ${SHARDKEEL_AUTH-none}
    SHARDKEEL_ALLOWED_HOSTS: ${SHARDKEEL_ALLOWED_HOSTS:-}

services:
  redis:
    <<: *service
    image: ${REDIS_IMAGE:-redis:7}
    user: redis
    command: [redis-server, --appendonly, "yes", --appendfsync, "${REDIS_APPENDFSYNC:-always}", --maxmemory-policy, noeviction]
    volumes: ["redis-data:/data"]
    healthcheck:
      # Without -e an error such as LOADING would pass.
      test: [CMD, redis-cli, -e, ping]
      interval: 5s
      timeout: 5s
      start_period: 30s

  # Two services and not two replicas, so that each keeps its ports. Their images
  # have two names, because parallel builds of one name can collide.
  gateway-1:
    <<: *gateway
    image: ${GATEWAY_IMAGE:-shardkeel-gateway-1}
    ports:
      - 127.0.0.1:${GATEWAY_1_PORT:-8080}:8080
      - 127.0.0.1:${GATEWAY_1_ADMIN_PORT:-8081}:8081

  gateway-2:
    <<: *gateway
    image: ${GATEWAY_IMAGE:-shardkeel-gateway-2}
    ports:
      - 127.0.0.1:${GATEWAY_2_PORT:-8090}:8080
      - 127.0.0.1:${GATEWAY_2_ADMIN_PORT:-8091}:8081

  worker:
    <<: *program
    image: ${WORKER_IMAGE:-shardkeel-worker}
    build:
      <<: *build
      target: worker
    environment:
      SHARDKEEL_REDIS_URL: redis://redis:6379
    deploy:
      replicas: ${WORKERS:-3}

volumes:
  redis-data:
