# From the repository's root: docker build -f deploy/Dockerfile -t weir .

FROM docker.io/library/rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN make deb

FROM docker.io/library/debian:bookworm-slim
COPY --from=build /src/target/deb/weir_*.deb /tmp/
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends /tmp/weir_*.deb \
    && rm -rf /var/lib/apt/lists/* /tmp/weir_*.deb \
    && install -d -o weir -g weir -m 750 /run/weir
# A container's capabilities go to root alone. Weir becomes `control.user` by itself.
VOLUME /var/log/weir
ENTRYPOINT ["/usr/bin/weir"]
CMD ["run", "--config", "/etc/weir/weir.toml"]
