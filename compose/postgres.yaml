# Adds PostgreSQL, and has the workers keep its tables equal to some types. In this directory:
#
#     docker compose -f compose.yaml -f postgres.yaml up -d
#     docker compose -f compose.yaml -f postgres.yaml exec postgres psql -U shardkeel -c 'TABLE shardkeel.counter'

services:
  worker:
    environment:
      SHARDKEEL_POSTGRES_URL: postgres://shardkeel@postgres:5432/shardkeel?sslmode=disable
      SHARDKEEL_POSTGRES_TYPES: ${SHARDKEEL_POSTGRES_TYPES:-counter,document}
      # Apart from the URL, so that no character of it needs encoding.
      PGPASSWORD: ${POSTGRES_PASSWORD:-shardkeel}
    # The workers serve without it. This makes it stop after them.
    depends_on: [postgres]

  postgres:
    image: ${POSTGRES_IMAGE:-postgres:17}
    restart: unless-stopped
    environment:
      POSTGRES_USER: shardkeel
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-shardkeel}
    volumes: ["postgres-data:/var/lib/postgresql/data"]
    ports:
      - 127.0.0.1:${POSTGRES_PORT:-5432}:5432
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, shardkeel]
      interval: 5s
      timeout: 5s
      start_period: 30s

volumes:
  postgres-data:
