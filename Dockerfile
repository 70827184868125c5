# The image for `--cluster existing --image`. It also runs plugfest itself, where the host is not Linux.
ARG RUST=rust:1.95-bookworm
ARG DEBIAN=debian:bookworm-slim

FROM ${RUST} AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package plugfest

FROM ${DEBIAN}
# The loop driver needs e2fsprogs.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates e2fsprogs \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/target/release/plugfest /plugfest
# It stands in for these under KubeVirt's controller.
RUN ln -s /plugfest /usr/bin/virt-launcher-monitor && ln -s /plugfest /usr/bin/container-disk
WORKDIR /work
ENTRYPOINT ["/plugfest"]
