# Local substitutes for the public images that the Dockerfile and the chart use. The build context is a Rust toolchain.
FROM localhost/benchfleet-test/base AS pause
ENTRYPOINT ["sleep", "infinity"]

FROM localhost/benchfleet-test/base AS postgres
RUN useradd --system --uid 999 --user-group postgres && apt-get update \
    && apt-get install -y --no-install-recommends postgresql-15
ENV PATH=/usr/lib/postgresql/15/bin:/usr/bin:/bin

FROM localhost/benchfleet-test/base AS rust
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
COPY bin /usr/local/bin
COPY lib /usr/local/lib
