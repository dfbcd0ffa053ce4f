# podman build -t gpukeel .
# podman build -t gpukeel:dcgm-exporter --target dcgm-exporter --build-arg DCGM_EXPORTER=4.8.2 .
#
# The image holds nothing of NVIDIA's: the agent loads the NVML of the node's own driver.
ARG BASE=debian:12-slim

FROM ${BASE} AS build
RUN apt-get update && apt-get install -y --no-install-recommends make
WORKDIR /source
COPY . .
RUN make install PREFIX=/usr/local DESTDIR=/staged
RUN scripts/list-library-packages /staged/usr/local/bin/* /staged/usr/local/libexec/gpukeel/* >/packages

FROM ${BASE} AS runtime
COPY --from=build /packages /tmp/packages
RUN apt-get update \
    && xargs apt-get install -y --no-install-recommends ca-certificates </tmp/packages \
    && rm -rf /var/lib/apt/lists/* /tmp/packages \
    && useradd --system --uid 479 --no-create-home --shell /usr/sbin/nologin gpukeel
COPY --from=build /staged/usr/local /usr/local
ENTRYPOINT ["gpukeeld"]

# For the `image` of dcgm-exporter's own chart, or of the GPU Operator. NVIDIA's container toolkit
# then brings the library and the devices.
FROM runtime AS dcgm-exporter
ARG DCGM_EXPORTER=4.8.2
ENV GPUKEEL_DCGM_EXPORTER=${DCGM_EXPORTER} NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=utility
ENV DCGM_EXPORTER_LISTEN=:9400

FROM runtime
