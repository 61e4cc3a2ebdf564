# Build from the repository's root: docker build -f deploy/Dockerfile -t gridmoot .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /usr/local

FROM debian:bookworm-slim
# The system-wide cluster is not wanted: each service runs a private one.
RUN mkdir -p /etc/postgresql-common/createcluster.d \
    && echo 'create_main_cluster = false' >/etc/postgresql-common/createcluster.d/none.conf \
    && apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl postgresql \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --create-home --home-dir /var/lib/gridmoot gridmoot
COPY --from=build /usr/local/bin/gridmoot /usr/local/bin/
USER gridmoot
VOLUME /var/lib/gridmoot
ENTRYPOINT ["gridmoot"]
