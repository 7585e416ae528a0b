ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
ARG BUILD_PROFILE=release
RUN cargo install --locked --path . --profile "$BUILD_PROFILE" --root /out

FROM ${RUNTIME_IMAGE}
# A new volume takes its owner from the directory that it covers.
RUN useradd --system --uid 10001 --user-group termlink \
 && install -d -o termlink -g termlink -m 700 /data /invite
# For a database, a webhook or a proxy that has a public certificate.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/termlink /usr/local/bin/termlink
USER termlink
ENV TERMLINK_HOME=/data
VOLUME /data
EXPOSE 9100
HEALTHCHECK --interval=5s --timeout=5s --start-period=30s CMD ["termlink", "hub", "status", "--timeout", "4"]
CMD ["termlink", "hub", "start", "--listen", "0.0.0.0:9100", "--name", "hub"]
