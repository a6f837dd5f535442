ARG BUILD_IMAGE=golang:1.26
# A DNS hook that is a script needs a shell: build with RUNTIME_IMAGE=alpine:3.
ARG RUNTIME_IMAGE=scratch

# Go cross-compiles, so another architecture needs no emulation.
FROM --platform=$BUILDPLATFORM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
COPY cmd cmd
COPY proxy proxy
COPY rules rules
COPY internal internal
ARG TARGETOS
ARG TARGETARCH
ARG VERSION
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath \
        -ldflags "-s -w -X github.com/pvegate/pvegate/internal/version.stamped=$VERSION" \
        -o /out/usr/local/bin/pvegate ./cmd/pvegate \
    && install -D -m 0644 /etc/ssl/certs/ca-certificates.crt /out/etc/ssl/certs/ca-certificates.crt \
    && install -d -m 1777 /out/tmp \
    && install -d /data

FROM ${RUNTIME_IMAGE}
COPY --from=build /out/ /
# A new volume takes its owner from this directory.
COPY --from=build --chown=65532:65532 /data /var/lib/pvegate
USER 65532:65532
ENV PATH=/usr/local/bin:/usr/bin:/bin PVEGATE_DATA_DIR=/var/lib/pvegate
VOLUME /var/lib/pvegate
EXPOSE 8006
HEALTHCHECK --interval=10s --timeout=5s --start-period=10s CMD ["pvegate", "healthcheck"]
ENTRYPOINT ["pvegate"]
CMD ["serve"]
