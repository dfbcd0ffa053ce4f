/* links.c - PCIe, NVLink and the fabric: ctrl2080{bus,nvlink}.h. */
#include "tests/nvidia/stand_in/driver.h"

#include <string.h>

#include "sim/nvml/declarations.h"

enum {
    BUS_PCI_EXPRESS = 3,
    LINKS_MAX = 32,
    LINK_ACTIVE = 3,
    LINK_FAULT = 4,
    LINK_CAPABILITIES = 0x110b, /* valid, awake, and good for peers and their atomics */
    PEER_IS_SWITCH = 3,
};

static enum rm_status pci_ids(const struct request *request)
{
    const struct gpu *gpu = request->gpu;
    const uint32_t ids[] = {gpu->device_id, gpu->subsystem_id, 0xa1, gpu->device_id >> 16};

    memcpy(request->parameters, ids, sizeof ids);
    return RM_OK;
}

static uint32_t bus_value(const struct gpu *gpu, uint32_t index)
{
    uint32_t generations = (word(gpu, PCIE_MAX_GENERATION) - 1) << 12 |
                           (word(gpu, PCIE_GENERATION) - 1) << 16 |
                           (word(gpu, PCIE_DEVICE_GENERATION) - 1) << 20;

    switch (index) {
    case 0x00:
        return BUS_PCI_EXPRESS;
    case 0x03 ... 0x06: /* what the GPU's end and each port can do */
        return word(gpu, PCIE_MAX_GENERATION) | word(gpu, PCIE_MAX_WIDTH) << 4 | generations;
    case 0x07 ... 0x0a: /* what they do now */
        return word(gpu, PCIE_GENERATION) << 16 | word(gpu, PCIE_WIDTH) << 20;
    case 0x0f:
        return gpu->address.bus;
    case 0x10:
        return gpu->address.device;
    case 0x2c:
        return gpu->address.domain;
    case 0x2d:
        return generations;
    default:
        return 0;
    }
}

static enum rm_status bus_info(const struct request *request)
{
    struct info_list *list = request->parameters;

    FOR_EACH_OF(item, list->items, list->count)
        item->value = bus_value(request->gpu, item->index);
    return RM_OK;
}

static enum rm_status bus_info_elsewhere(const struct request *request)
{
    struct {
        uint32_t count;
        struct info *items;
    } *list = request->parameters;

    FOR_EACH_OF(item, list->items, list->count)
        item->value = bus_value(request->gpu, item->index);
    return RM_OK;
}

static enum rm_status pcie_counters(const struct request *request)
{
    struct {
        uint32_t mask, correctable_total;
        uint16_t correctable;
        uint8_t nonfatal, fatal, unsupported;
        uint16_t by_bit[31];
    } *counters = request->parameters;

    counters->by_bit[1] = (uint16_t)word(request->gpu, PCIE_REPLAYS);
    counters->by_bit[2] = (uint16_t)word(request->gpu, PCIE_REPLAY_ROLLOVERS);
    return RM_OK;
}

static uint32_t discovered_links(const struct gpu *gpu)
{
    return (1U << word(gpu, NVLINK_COUNT)) - 1;
}

static enum rm_status link_capabilities(const struct request *request)
{
    uint8_t version = (uint8_t)(word(request->gpu, NVLINK_VERSION) + 1);
    struct capabilities {
        uint32_t table;
        uint8_t versions[4];
        uint32_t discovered, enabled;
    } *capabilities = request->parameters;

    *capabilities = (struct capabilities){LINK_CAPABILITIES,
                                          {version, version, version, version},
                                          discovered_links(request->gpu),
                                          discovered_links(request->gpu)};
    return RM_OK;
}

struct link_end {
    uint32_t flags, domain;
    uint16_t bus, device, function;
    uint32_t pci_id;
    uint64_t type;
    uint8_t uuid[16];
};

struct link_status {
    uint32_t capabilities;
    uint8_t physical_type, width;
    uint32_t state;
    uint8_t receiver, transmitter, reversed, version, interface_version, physical_version;
    uint32_t old_clocks[4], line_rate_mbps, clock_mhz;
    uint8_t reference_type;
    uint32_t data_rate_kibps, reference_mhz;
    uint8_t connected, loop, remote_number, local_number;
    uint64_t remote_id, local_id;
    uint32_t detected_lanes;
    struct link_end remote, local;
};

static enum rm_status link_status(const struct request *request)
{
    const struct gpu *gpu = request->gpu;
    struct {
        uint32_t enabled;
        uint8_t instantaneous;
        struct link_status links[LINKS_MAX];
    } *status = request->parameters;

    status->enabled = discovered_links(gpu);
    for (unsigned i = 0; i < word(gpu, NVLINK_COUNT); i++) {
        bool up = !(word(gpu, NVLINKS_DOWN) >> i & 1);
        status->links[i] = (struct link_status){
            .capabilities = LINK_CAPABILITIES,
            .width = 2,
            .state = up ? LINK_ACTIVE : LINK_FAULT,
            .version = (uint8_t)(word(gpu, NVLINK_VERSION) + 1),
            .line_rate_mbps = word(gpu, NVLINK_SPEED) * 4,
            .connected = up,
            .local_number = (uint8_t)i,
            .remote = {1, 0, (uint16_t)(FIRST_NVSWITCH_BUS + i % MAX(node.state->switch_count, 1)),
                       .pci_id = NVSWITCH_DEVICE_ID, .type = PEER_IS_SWITCH},
        };
    }
    return RM_OK;
}

static enum rm_status link_counters(const struct request *request)
{
    const struct gpu *gpu = request->gpu;
    struct {
        uint32_t wanted;
        uint64_t links;
        struct {
            uint8_t overflowed[4];
            uint64_t by_bit[32];
        } of_link[LINKS_MAX];
    } *counters = request->parameters;
    uint64_t *by_bit = counters->of_link[word(gpu, NVLINK_FAULTY_LINK)].by_bit;

    by_bit[16] = word(gpu, NVLINK_CRC_ERRORS);
    by_bit[25] = word(gpu, NVLINK_REPLAYS);
    by_bit[26] = word(gpu, NVLINK_RECOVERIES);
    return RM_OK;
}

/* 535's answer ends before the clique. */
static enum rm_status fabric(const struct request *request)
{
    const struct gpu *gpu = request->gpu;
    struct {
        uint8_t state;
        uint32_t status;
        uint8_t cluster[16];
        uint16_t partition;
        uint64_t capabilities;
        uint32_t clique, health;
    } info = {
        .state = (uint8_t)word(gpu, FABRIC_STATE),
        .status = word(gpu, FABRIC_STATUS) == NVML_SUCCESS ? RM_OK : RM_TIMEOUT,
        .clique = word(gpu, FABRIC_CLIQUE),
        .health = word(gpu, FABRIC_HEALTH),
    };

    memcpy(info.cluster, gpu->cluster_uuid, sizeof info.cluster);
    memcpy(request->parameters, &info, MIN(request->size, sizeof info));
    return RM_OK;
}

const struct control link_controls[] = {
    {0x208001a3, fabric},
    {0x20801801, pci_ids},
    {0x20801802, bus_info_elsewhere},
    {0x20801813, pcie_counters},
    {0x20801823, bus_info},
    {0x20803001, link_capabilities, NVLINK_VERSION},
    {0x20803002, link_status, NVLINK_VERSION},
    {0x20803004, link_counters, NVLINK_VERSION},
    {0},
};
