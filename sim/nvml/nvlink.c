/* NVLinks and the fabric that they join. */
#include <string.h>

#include "sim/nvml/call.h"

bool nvlink_is_up(const struct gpu *gpu, unsigned link)
{
    return !gpu_get(gpu, MIG_MODE) && !(gpu_get(gpu, NVLINKS_DOWN) >> link & 1);
}

int64_t nvlink_errors(const struct gpu *gpu, enum property counter, unsigned link)
{
    return link == gpu_get(gpu, NVLINK_FAULTY_LINK) ? gpu_get(gpu, counter) : 0;
}

static nvmlReturn_t check_link(const struct gpu *gpu, unsigned link)
{
    nvmlReturn_t status = availability(gpu, NVLINK_VERSION);
    if (status == NVML_SUCCESS && link >= gpu_get(gpu, NVLINK_COUNT))
        return NVML_ERROR_INVALID_ARGUMENT;
    return status;
}

#define LINK_GETTER(name, answer)                                          \
    nvmlReturn_t name(nvmlDevice_t device, unsigned link, unsigned *value) \
    {                                                                      \
        ENTER_DEVICE(device, value);                                       \
        nvmlReturn_t status = check_link(call.gpu, link);                  \
        if (status == NVML_SUCCESS)                                        \
            *value = (unsigned)(answer);                                   \
        return status;                                                     \
    }
LINK_GETTER(nvmlDeviceGetNvLinkState, nvlink_is_up(call.gpu, link))
LINK_GETTER(nvmlDeviceGetNvLinkVersion, gpu_get(call.gpu, NVLINK_VERSION))
LINK_GETTER(nvmlDeviceGetNvLinkRemoteDeviceType, gpu_get(call.gpu, NVLINK_SWITCH_LINKS)
                                                     ? NVML_NVLINK_DEVICE_TYPE_SWITCH
                                                     : NVML_NVLINK_DEVICE_TYPE_GPU)

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned link,
                                                 nvmlPciInfo_t *pci)
{
    ENTER_DEVICE(device, pci);
    nvmlReturn_t status = check_link(call.gpu, link);
    if (status != NVML_SUCCESS)
        return status;
    if (nvlink_is_up(call.gpu, link) && link < MAX_NVLINKS && call.gpu->peers[link]) {
        const struct gpu *peer = &call.state->gpus[call.gpu->peers[link] - 1];
        fill_pci_info(peer->address, peer->device_id, peer->subsystem_id, pci);
        return NVML_SUCCESS;
    }
    if (!nvlink_is_up(call.gpu, link) || call.state->switch_count == 0)
        return NVML_ERROR_NOT_SUPPORTED;
    struct pci_address address = {.bus = FIRST_NVSWITCH_BUS + link % call.state->switch_count};
    fill_pci_info(address, NVSWITCH_DEVICE_ID, 0, pci);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetNvLinkErrorCounter(nvmlDevice_t device, unsigned link, unsigned counter,
                                             unsigned long long *errors)
{
    ENTER_DEVICE(device, errors && counter < NVML_NVLINK_ERROR_COUNT);
    nvmlReturn_t status = check_link(call.gpu, link);
    if (status != NVML_SUCCESS)
        return status;
    if (gpu_get(call.gpu, NVLINK_VERSION) >= NVML_NVLINK_VERSION_5_0 ||
        !nvlink_is_up(call.gpu, link))
        return NVML_ERROR_NOT_SUPPORTED;
    *errors = counter > NVML_NVLINK_ERROR_DL_CRC_FLIT
                  ? 0
                  : (unsigned long long)nvlink_errors(call.gpu, NVLINK_REPLAYS + counter, link);
    return NVML_SUCCESS;
}

/* A GPU outside any fabric answers with state 0, "not supported". */
static nvmlReturn_t read_fabric(const struct gpu *gpu, nvmlGpuFabricInfoV_t *ret_info)
{
    *ret_info = (nvmlGpuFabricInfoV_t){0};
    if (availability(gpu, FABRIC_STATE) != NVML_SUCCESS)
        return gpu->now[FABRIC_STATE].error;
    memcpy(ret_info->clusterUuid, gpu->cluster_uuid, sizeof gpu->cluster_uuid);
    ret_info->status = (nvmlReturn_t)gpu_get(gpu, FABRIC_STATUS);
    if (ret_info->status == NVML_ERROR_TIMEOUT) /* which 535 and 550 do not pass on */
        ret_info->status = NVML_ERROR_UNKNOWN;
    ret_info->cliqueId = (unsigned)gpu_get(gpu, FABRIC_CLIQUE);
    ret_info->state = (unsigned char)gpu_get(gpu, FABRIC_STATE);
    ret_info->healthMask = (unsigned)gpu_get(gpu, FABRIC_HEALTH);
    ret_info->healthSummary = (unsigned char)gpu_get(gpu, FABRIC_SUMMARY);
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t *fabric)
{
    ENTER_DEVICE(device, fabric);
    nvmlGpuFabricInfoV_t info;
    nvmlReturn_t status = read_fabric(call.gpu, &info);
    *fabric = (nvmlGpuFabricInfo_t){
        .status = info.status, .cliqueId = info.cliqueId, .state = info.state};
    memcpy(fabric->clusterUuid, info.clusterUuid, sizeof info.clusterUuid);
    return status;
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *fabric)
{
    ENTER_DEVICE(device, fabric);
    unsigned version = fabric->version;
    bool is_v3 = version == nvmlGpuFabricInfo_v3 && call.state->driver_number >= DRIVER(580, 0);
    if (!is_v3 && version != nvmlGpuFabricInfo_v2)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    nvmlGpuFabricInfoV_t info;
    nvmlReturn_t status = read_fabric(call.gpu, &info);
    info.version = version;
    memcpy(fabric, &info, is_v3 ? sizeof info : sizeof(nvmlGpuFabricInfo_v2_t));
    return status;
}
