/* ECC counters, retired pages, remapped rows and the InfoROM that records them. */
#include <unistd.h>

#include "sim/nvml/call.h"

GETTER(nvmlDeviceGetRetiredPagesPendingStatus, RETIREMENT_PENDING)

static enum property ecc_counter(enum property corrected, unsigned error_type,
                                 unsigned counter_type)
{
    unsigned lifetime = LIFETIME_DRAM_CORRECTED - DRAM_CORRECTED;
    return corrected + error_type + (counter_type == NVML_AGGREGATE_ECC ? lifetime : 0);
}

static unsigned long long count(const struct gpu *gpu, enum property property)
{
    return (unsigned long long)gpu_get(gpu, property);
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, unsigned error_type,
                                         unsigned counter_type, unsigned long long *total)
{
    ENTER_DEVICE(device, total && error_type < NVML_MEMORY_ERROR_TYPE_COUNT &&
                             counter_type < NVML_ECC_COUNTER_TYPE_COUNT);
    nvmlReturn_t status =
        read_wide(call.gpu, ecc_counter(DRAM_CORRECTED, error_type, counter_type), total);
    if (status == NVML_SUCCESS)
        *total += count(call.gpu, ecc_counter(SRAM_CORRECTED, error_type, counter_type));
    return status;
}

nvmlReturn_t nvmlDeviceGetMemoryErrorCounter(nvmlDevice_t device, unsigned error_type,
                                             unsigned counter_type, unsigned location,
                                             unsigned long long *errors)
{
    ENTER_DEVICE(device, errors && error_type < NVML_MEMORY_ERROR_TYPE_COUNT &&
                             counter_type < NVML_ECC_COUNTER_TYPE_COUNT &&
                             location < NVML_MEMORY_LOCATION_COUNT);
    if (location != NVML_MEMORY_LOCATION_DRAM && location != NVML_MEMORY_LOCATION_SRAM)
        return NVML_ERROR_NOT_SUPPORTED;
    enum property first = location == NVML_MEMORY_LOCATION_DRAM ? DRAM_CORRECTED : SRAM_CORRECTED;
    return read_wide(call.gpu, ecc_counter(first, error_type, counter_type), errors);
}

nvmlReturn_t nvmlDeviceGetSramEccErrorStatus(nvmlDevice_t device, nvmlEccSramErrorStatus_t *sram)
{
    ENTER_DEVICE(device, sram);
    const struct gpu *gpu = call.gpu;
    if (sram->version != nvmlEccSramErrorStatus_v1)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    nvmlReturn_t status = availability(gpu, SRAM_THRESHOLD_EXCEEDED);
    if (status != NVML_SUCCESS)
        return status;
    if (geteuid() != 0 && geteuid() != call.state->owner)
        return NVML_ERROR_NO_PERMISSION;
    *sram = (nvmlEccSramErrorStatus_t){
        .version = sram->version,
        .aggregateUncParity = count(gpu, LIFETIME_SRAM_PARITY),
        .aggregateUncSecDed =
            count(gpu, LIFETIME_SRAM_UNCORRECTED) - count(gpu, LIFETIME_SRAM_PARITY),
        .aggregateCor = count(gpu, LIFETIME_SRAM_CORRECTED),
        .volatileUncParity = count(gpu, SRAM_PARITY),
        .volatileUncSecDed = count(gpu, SRAM_UNCORRECTED) - count(gpu, SRAM_PARITY),
        .volatileCor = count(gpu, SRAM_CORRECTED),
        .aggregateUncBucketSm = count(gpu, LIFETIME_SRAM_UNCORRECTED),
        .bThresholdExceeded = (unsigned)count(gpu, SRAM_THRESHOLD_EXCEEDED),
    };
    return NVML_SUCCESS;
}

static nvmlReturn_t list_retired(const struct call *call, unsigned cause, unsigned *room,
                                 unsigned long long *addresses, unsigned long long *times)
{
    unsigned pages;
    nvmlReturn_t status = read_unsigned(call->gpu, RETIRED_SINGLE_BIT + cause, &pages);
    if (status == NVML_SUCCESS)
        status = make_room(room, pages, addresses);
    for (unsigned i = 0; status == NVML_SUCCESS && i < pages; i++) {
        addresses[i] = 0x2ce000 + 0x100000ULL * cause + i;
        if (times)
            times[i] = (unsigned long long)call->state->boot_time;
    }
    return status;
}

nvmlReturn_t nvmlDeviceGetRetiredPages(nvmlDevice_t device, unsigned cause, unsigned *pages,
                                       unsigned long long *addresses)
{
    ENTER_DEVICE(device, pages && cause < NVML_PAGE_RETIREMENT_CAUSE_COUNT);
    return list_retired(&call, cause, pages, addresses, NULL);
}

nvmlReturn_t nvmlDeviceGetRetiredPages_v2(nvmlDevice_t device, unsigned cause, unsigned *pages,
                                          unsigned long long *addresses, unsigned long long *times)
{
    ENTER_DEVICE(device, pages && cause < NVML_PAGE_RETIREMENT_CAUSE_COUNT);
    return list_retired(&call, cause, pages, addresses, times);
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *correctable,
                                       unsigned *uncorrectable, unsigned *pending, unsigned *failed)
{
    ENTER_DEVICE(device, correctable && uncorrectable && pending && failed);
    (void)read_pair(call.gpu, REMAP_PENDING, REMAP_FAILED, pending, failed);
    return read_pair(call.gpu, REMAPPED_CORRECTABLE, REMAPPED_UNCORRECTABLE, correctable,
                     uncorrectable);
}

nvmlReturn_t nvmlDeviceGetRowRemapperHistogram(nvmlDevice_t device,
                                               nvmlRowRemapperHistogramValues_t *banks)
{
    ENTER_DEVICE(device, banks);
    (void)read_pair(call.gpu, BANKS_HIGH, BANKS_PARTIAL, &banks->high, &banks->partial);
    (void)read_pair(call.gpu, BANKS_LOW, BANKS_NONE, &banks->low, &banks->none);
    return read_unsigned(call.gpu, BANKS_MAX, &banks->max);
}

nvmlReturn_t nvmlDeviceGetRepairStatus(nvmlDevice_t device, nvmlRepairStatus_t *repair)
{
    ENTER_DEVICE(device, repair);
    if (repair->version != nvmlRepairStatus_v1)
        return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    return read_pair(call.gpu, CHANNEL_REPAIR_PENDING, TPC_REPAIR_PENDING,
                     &repair->bChannelRepairPending, &repair->bTpcRepairPending);
}

nvmlReturn_t nvmlDeviceGetUnrepairableMemoryFlag_v1(nvmlDevice_t device,
                                                    nvmlUnrepairableMemoryStatus_v1_t *flag)
{
    ENTER_DEVICE(device, flag);
    return read_unsigned(call.gpu, UNREPAIRABLE_MEMORY, &flag->bUnrepairableMemory);
}

nvmlReturn_t nvmlDeviceValidateInforom(nvmlDevice_t device)
{
    ENTER_DEVICE(device, true);
    if (gpu_get(call.gpu, VIRTUALIZATION) == NVML_GPU_VIRTUALIZATION_MODE_VGPU)
        return NVML_ERROR_NOT_SUPPORTED;
    return gpu_get(call.gpu, INFOROM_CORRUPT) ? NVML_ERROR_CORRUPTED_INFOROM : NVML_SUCCESS;
}
