# Builds an image from source, with Docker alone. The targets are gateway, worker and cli:
#
#     docker build --target worker -t shardkeel-worker .
#
# Keep to syntax that the builder before BuildKit knows. From "base" on,
# Dockerfile.prebuilt differs only in its COPY lines, and a test holds it to that.
ARG GO_IMAGE=golang:1.26
ARG BASE_IMAGE=scratch

FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY . .
ENV CGO_ENABLED=0
# The tag leaves out gRPC's debug pages, whose templates keep the linker from dropping unused methods.
RUN ["go", "build", "-trimpath", "-buildvcs=false", "-tags=grpcnotrace", "-ldflags=-s -w", "-o", "/out/", "./cmd/gateway", "./cmd/worker", "./cmd/shardkeel"]

FROM ${BASE_IMAGE} AS base
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
ENV PATH=/opt/shardkeel:$PATH \
    SSL_CERT_FILE=/opt/shardkeel/ca-certificates.crt \
    SHARDKEEL_ADMIN_ADDR=:8081

FROM base AS cli
COPY --from=build /out/shardkeel /etc/ssl/certs/ca-certificates.crt /opt/shardkeel/
ENV SHARDKEEL_HTTP_ADDR=:8080
ENTRYPOINT ["shardkeel"]

FROM base AS worker
COPY --from=build /out/worker /etc/ssl/certs/ca-certificates.crt /opt/shardkeel/
ARG WORKER_VERSION=
ENV SHARDKEEL_LINK_ADDR=:7070 \
    SHARDKEEL_WORKER_VERSION=${WORKER_VERSION}
EXPOSE 7070 8081
HEALTHCHECK --interval=5s --timeout=5s --start-period=30s CMD ["worker", "--healthcheck"]
ENTRYPOINT ["worker"]

FROM base AS gateway
COPY --from=build /out/gateway /etc/ssl/certs/ca-certificates.crt /opt/shardkeel/
ENV SHARDKEEL_HTTP_ADDR=:8080
EXPOSE 8080 8081
HEALTHCHECK --interval=5s --timeout=5s --start-period=30s CMD ["gateway", "--healthcheck"]
ENTRYPOINT ["gateway"]
