# Adds Jaeger for traces and Prometheus for metrics. In this directory:
#
#     docker compose -f compose.yaml -f telemetry.yaml up -d

x-traced: &traced
  environment:
    OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
    # Jaeger takes no metrics; Prometheus fetches them.
    OTEL_METRICS_EXPORTER: none
  # Jaeger then stops last, and gets the final spans.
  depends_on: [jaeger]

services:
  gateway-1: *traced
  gateway-2: *traced
  worker: *traced

  jaeger:
    image: ${JAEGER_IMAGE:-jaegertracing/all-in-one:1.62.0}
    restart: unless-stopped
    environment:
      COLLECTOR_OTLP_HTTP_HOST_PORT: 0.0.0.0:4318
      # Traces are kept in memory, by default without a limit.
      MEMORY_MAX_TRACES: "50000"
    ports:
      - 127.0.0.1:${JAEGER_PORT:-16686}:16686

  prometheus:
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.5.0}
    restart: unless-stopped
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../deploy/prometheus/rules.yaml:/etc/prometheus/rules/shardkeel.yaml:ro
      - prometheus-data:/prometheus
    ports:
      - 127.0.0.1:${PROMETHEUS_PORT:-9090}:9090

volumes:
  prometheus-data:
