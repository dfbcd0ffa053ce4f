version: 1
metrics:
  - fields:
      - {name: DCGM_FI_DEV_GPU_TEMP, prometheus_type: gauge, help: Temperature}
    enrichment: {kubernetes: true}
sources:
  kubernetes: {pod_resources_socket: /run/kubelet.sock}
outputs:
  prometheus: {listen: ":9400"}
