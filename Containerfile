# make packages
# podman build -t gpukeel .
# podman build -t gpukeel:dcgm-exporter --target dcgm-exporter --build-arg DCGM_EXPORTER=4.8.2 .
#
# The image holds nothing of NVIDIA's: the agent loads the NVML of the node's own driver. That may
# be built for a new glibc, so the base is the newest Debian, and never one with musl.
ARG BASE=debian:13-slim

FROM ${BASE} AS unpacked
COPY build/packages/*.tar.gz /tmp/
RUN mkdir /unpacked && tar -xf /tmp/gpukeel-*-"$(uname -m)".tar.gz -C /unpacked --strip-components=1

FROM ${BASE} AS runtime
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libcurl4t64 passwd \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 479 --no-create-home --shell /usr/sbin/nologin gpukeel
COPY --from=unpacked /unpacked /usr/local
ENTRYPOINT ["gpukeeld"]

# For the `image` of dcgm-exporter's own chart, or of the GPU Operator. NVIDIA's container toolkit
# then brings the library and the devices.
FROM runtime AS dcgm-exporter
ARG DCGM_EXPORTER=4.8.2
ENV GPUKEEL_DCGM_EXPORTER=${DCGM_EXPORTER} NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=utility
ENV DCGM_EXPORTER_LISTEN=:9400

FROM runtime
