/* client.c - the controls of a client, which concern the driver as a whole: ctrl0000*.h. */
#include "tests/nvidia/stand_in/driver.h"

#include <string.h>

enum rm_status succeed(const struct request *request)
{
    return RM_OK;
}

/* The caller asks once for the room, and again for the texts. */
static enum rm_status build_version(const struct request *request)
{
    struct {
        uint32_t room;
        char *driver, *build, *title;
    } *version = request->parameters;

    if (version->driver) {
        (void)snprintf(version->driver, version->room, "%s", node.state->driver);
        version->build[0] = version->title[0] = '\0';
    }
    version->room = NAME_SIZE;
    return RM_OK;
}

static enum rm_status list_ids(const struct request *request)
{
    uint32_t *id = memset(request->parameters, 0xff, request->size);

    FOR_EACH_GPU(gpu)
        if (gpu_is_listed(gpu))
            *id++ = gpu_id(gpu);
    return RM_OK;
}

/* Both versions of this end with the NUMA node that the GPU's own memory forms, if any. */
static enum rm_status id_info(const struct request *request)
{
    struct {
        uint32_t id, flags, device, subdevice;
    } *info = request->parameters;
    const struct gpu *gpu = gpu_by_id(info->id);

    if (!gpu)
        return RM_INVALID_ARGUMENT;
    info->device = (uint32_t)(gpu - node.state->gpus);
    info->flags = info->subdevice = 0;
    ((int32_t *)request->parameters)[request->size / sizeof(int32_t) - 1] = -1;
    return RM_OK;
}

static enum rm_status pci_address(const struct request *request)
{
    struct {
        uint32_t id, domain;
        uint16_t bus, slot;
    } *info = request->parameters;
    const struct gpu *gpu = gpu_by_id(info->id);

    if (!gpu)
        return RM_INVALID_ARGUMENT;
    info->domain = gpu->address.domain;
    info->bus = (uint16_t)gpu->address.bus;
    info->slot = (uint16_t)gpu->address.device;
    return RM_OK;
}

static enum rm_status uuid_by_id(const struct request *request)
{
    struct {
        uint32_t id, flags;
        uint8_t uuid[256];
        uint32_t length;
    } *info = request->parameters;
    const struct gpu *gpu = gpu_by_id(info->id);

    if (!gpu)
        return RM_INVALID_ARGUMENT;
    info->length = write_uuid(gpu, info->flags, info->uuid);
    return RM_OK;
}

static enum rm_status drain_state(const struct request *request)
{
    uint32_t *words = request->parameters;

    words[1] = words[2] = 0;
    return RM_OK;
}

const struct control client_controls[] = {
    {0x101, build_version},
    {0x201, list_ids}, /* attached */
    {0x202, id_info},
    {0x205, id_info},
    {0x214, list_ids}, /* probed */
    {0x215, succeed},  /* attach; it is opening the GPU's file that does the work */
    {0x216, succeed},  /* detach */
    {0x21b, pci_address},
    {0x275, uuid_by_id},
    {0x279, drain_state},
    {0x289, succeed}, /* attach in the background */
    {0x290, succeed}, /* wait for that */
    {0},
};
