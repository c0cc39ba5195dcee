#!/bin/sh
# Publishes the example kernels and probes, and schedules a nightly run. Rerun it after a change, for example from CI.
# Requires BENCHFLEET_COORDINATOR, and a BENCHFLEET_TOKEN with the role `submit`.
set -eu
cd "$(dirname "$0")"
benchfleet publish gemm.toml reduction.toml probes
benchfleet schedule add nightly --replace --cron '0 2 * * *' --time-zone UTC --deadline 5h \
    gemm reduction bandwidth flops enqueue-latency stream-create
