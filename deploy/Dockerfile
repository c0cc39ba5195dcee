# Build from the repository root:
#   docker build -f deploy/Dockerfile --target coordinator -t benchfleet/coordinator:0.2.0 .
# The other targets are agent-rocm, agent-cuda and agent-opencl. No base image may have an older glibc than RUST_BASE.
ARG RUST_BASE=rust:1.100-slim-bookworm
ARG BASE=debian:bookworm-slim
ARG ROCM_BASE=rocm/dev-ubuntu-24.04:10.2.0-full
ARG CUDA_BASE=nvidia/cuda:12.9.1-runtime-ubuntu24.04

FROM ${RUST_BASE} AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/cache \
    CARGO_HOME=/cache/cargo cargo build --release --locked --target-dir /cache/target \
    && install -D /cache/target/release/benchfleet /staged/bin/benchfleet \
    && mkdir -p /staged/share/benchfleet && cp -r examples /staged/share/benchfleet/

# Every image has curl, which the chart's init containers use.
FROM ${BASE} AS debian
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl && rm -rf /var/lib/apt/lists/*

# PoCL runs kernels on the CPU. For a GPU, add its vendor's driver.
FROM debian AS agent-opencl
RUN apt-get update && apt-get install -y --no-install-recommends ocl-icd-libopencl1 pocl-opencl-icd \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /staged /usr/local
ENTRYPOINT ["benchfleet"]
CMD ["agent"]

# The base image provides the HIP runtime, hiprtc and their headers.
FROM ${ROCM_BASE} AS agent-rocm
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates curl && rm -rf /var/lib/apt/lists/* \
    && { ls /opt/rocm/core/lib/libhiprtc.so.* || ls /opt/rocm/lib/libhiprtc.so.*; }
COPY --from=build /staged /usr/local
ENTRYPOINT ["benchfleet"]
CMD ["agent"]

# The base image provides NVRTC, and the driver is mounted from the host. Kernels may include headers like cuda_fp16.h.
FROM ${CUDA_BASE} AS agent-cuda
RUN release=$(echo "$CUDA_VERSION" | cut -d. -f1,2 | tr . -) && apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl "cuda-cudart-dev-$release" "cuda-crt-$release" \
    && rm -rf /var/lib/apt/lists/* && ls /usr/local/cuda/lib64/libnvrtc.so.*
# NVIDIA's images default to NVIDIA_VISIBLE_DEVICES=all. Let the device plugin, or shared mode, select the GPUs instead.
ENV NVIDIA_VISIBLE_DEVICES=void NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=build /staged /usr/local
ENTRYPOINT ["benchfleet"]
CMD ["agent"]

FROM debian AS coordinator
COPY --from=build /staged /usr/local
USER 65532:65532
EXPOSE 7400
ENTRYPOINT ["benchfleet"]
CMD ["coordinator", "--listen", "0.0.0.0:7400"]
