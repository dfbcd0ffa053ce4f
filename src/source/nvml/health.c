/* Readers for the health of the memory and of the InfoROM. */
#include "source/nvml/decode.h"
#include "source/nvml/query.h"

#define RETIRED_PAGES_ROOM 128 /* the driver retires at most 64 */

nv_return nv_read_ecc(struct nv_device *device, const struct nv_query *query)
{
    unsigned long long count = 0;
    nv_return result =
        NV_ASK(device, DeviceGetTotalEccErrors, query->arguments[0], query->arguments[1], &count);

    return nv_record(device, query, result, (double[]){nv_decode_u64(count)});
}

nv_return nv_read_sram(struct nv_device *device, const struct nv_query *query)
{
    nv_sram_status status = {NV_STRUCT_VERSION(nv_sram_status, 1)};
    nv_return result = NV_ASK(device, DeviceGetSramEccErrorStatus, &status);

    return nv_record(device, query, result, (double[]){status.threshold_exceeded});
}

nv_return nv_read_retired(struct nv_device *device, const struct nv_query *query)
{
    unsigned long long addresses[RETIRED_PAGES_ROOM];
    unsigned count = RETIRED_PAGES_ROOM;
    nv_return result =
        NV_ASK(device, DeviceGetRetiredPages, query->arguments[0], &count, addresses);

    if (result == NV_ERROR_INSUFFICIENT_SIZE && count > RETIRED_PAGES_ROOM)
        result = NV_SUCCESS; /* the count is all that is wanted */
    return nv_record(device, query, result, (double[]){count});
}

nv_return nv_read_remapped(struct nv_device *device, const struct nv_query *query)
{
    unsigned corrected = 0, uncorrected = 0, pending = 0, failed = 0;
    nv_return result =
        NV_ASK(device, DeviceGetRemappedRows, &corrected, &uncorrected, &pending, &failed);

    return nv_record(device, query, result, (double[]){corrected, uncorrected, pending, failed});
}

nv_return nv_read_spare_rows(struct nv_device *device, const struct nv_query *query)
{
    nv_spare_rows banks = {0};
    nv_return result = NV_ASK(device, DeviceGetRowRemapperHistogram, &banks);

    return nv_record(device, query, result, (double[]){banks.low, banks.none});
}

nv_return nv_read_repair(struct nv_device *device, const struct nv_query *query)
{
    nv_repair_status status = {NV_STRUCT_VERSION(nv_repair_status, 1)};
    nv_return result = NV_ASK(device, DeviceGetRepairStatus, &status);

    return nv_record(device, query, result,
                     (double[]){status.channel_pending | status.tpc_pending});
}

nv_return nv_read_unrepairable(struct nv_device *device, const struct nv_query *query)
{
    nv_unrepairable status = {0};
    nv_return result = NV_ASK(device, DeviceGetUnrepairableMemoryFlag_v1, &status);

    return nv_record(device, query, result, (double[]){status.unrepairable});
}

/* The flag is raised by the poll, which looks for corruption in the result of every query. */
nv_return nv_read_inforom(struct nv_device *device, const struct nv_query *query)
{
    nv_return result =
        NV_CALL(device->library, nv_device_subject(device), DeviceValidateInforom, device->handle);

    return nv_record(device, query, result, (double[]){0});
}
