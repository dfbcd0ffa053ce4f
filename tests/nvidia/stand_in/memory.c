/* memory.c - sizes, ECC and remapped rows: ctrl2080{fb,ecc}.h. */
#include "tests/nvidia/stand_in/driver.h"

#include <string.h>

enum {
    SOURCE_CORRECTED = 2,
    SOURCE_UNCORRECTED = 3,
    ROWS_MAX = 512,
};

static uint64_t count(const struct gpu *gpu, enum property property)
{
    return (uint64_t)gpu_get(gpu, property);
}

static uint64_t size_bytes(const struct gpu *gpu, uint32_t index)
{
    uint64_t heap = count(gpu, MEMORY_TOTAL) - count(gpu, MEMORY_RESERVED);

    switch (index) {
    case 0x05:
        return count(gpu, BAR1_TOTAL);
    case 0x1d:
        return count(gpu, BAR1_TOTAL) - count(gpu, BAR1_USED);
    case 0x07:
    case 0x08:
    case 0x20:
        return count(gpu, MEMORY_TOTAL);
    case 0x09:
        return heap;
    case 0x16:
        return heap - count(gpu, MEMORY_USED);
    default:
        return 0;
    }
}

static enum rm_status sizes(const struct request *request)
{
    struct info_list *list = request->parameters;

    FOR_EACH_OF(item, list->items, list->count)
        item->value = (uint32_t)(size_bytes(request->gpu, item->index) >> 10);
    return RM_OK;
}

/* The number of units grows with the branch. Less than one unit's worth of flags follows them. */
static enum rm_status ecc_status(const struct request *request)
{
    struct unit {
        uint8_t enabled, scrubbed, supported;
        uint64_t counts[4];
    } *units = request->parameters;

    FOR_EACH_OF(unit, units, request->size / sizeof *units)
        *unit = (struct unit){gpu_get(request->gpu, ECC_MODE) != 0, true, true};
    return RM_OK;
}

static enum rm_status volatile_counts(const struct request *request)
{
    const struct gpu *gpu = request->gpu;
    const uint64_t counts[] = {
        count(gpu, SRAM_CORRECTED),
        count(gpu, SRAM_PARITY),
        count(gpu, SRAM_UNCORRECTED) - count(gpu, SRAM_PARITY),
        count(gpu, DRAM_CORRECTED),
        count(gpu, DRAM_UNCORRECTED),
    };

    memcpy(request->parameters, counts, sizeof counts);
    return RM_OK;
}

static enum rm_status lifetime_counts(const struct request *request)
{
    const struct gpu *gpu = request->gpu;
    struct counts {
        uint64_t sram_parity, sram_double, sram_corrected, dram_uncorrected, dram_corrected;
        uint32_t cleared;
        uint64_t in_cache, in_multiprocessors, in_pcie, in_firmware, elsewhere;
        uint8_t threshold_exceeded;
    } *counts = request->parameters;

    *counts = (struct counts){
        count(gpu, LIFETIME_SRAM_PARITY),
        count(gpu, LIFETIME_SRAM_UNCORRECTED) - count(gpu, LIFETIME_SRAM_PARITY),
        count(gpu, LIFETIME_SRAM_CORRECTED),
        count(gpu, LIFETIME_DRAM_UNCORRECTED),
        count(gpu, LIFETIME_DRAM_CORRECTED),
        .in_multiprocessors = count(gpu, LIFETIME_SRAM_UNCORRECTED),
        .threshold_exceeded = gpu_get(gpu, SRAM_THRESHOLD_EXCEEDED) != 0,
    };
    return RM_OK;
}

static enum rm_status remapped_rows(const struct request *request)
{
    const struct gpu *gpu = request->gpu;
    struct {
        uint32_t count;
        uint8_t flags;
        struct row {
            uint32_t address, time;
            uint8_t partition, place, source, pending;
        } rows[ROWS_MAX];
    } *table = request->parameters;
    uint32_t corrected = word(gpu, REMAPPED_CORRECTABLE);

    table->count = MIN(corrected + word(gpu, REMAPPED_UNCORRECTABLE), ROWS_MAX);
    table->flags = (uint8_t)(word(gpu, REMAP_PENDING) | word(gpu, REMAP_FAILED) << 1);
    for (uint32_t i = 0; i < table->count; i++)
        table->rows[i] =
            (struct row){i, .source = i < corrected ? SOURCE_CORRECTED : SOURCE_UNCORRECTED};
    return RM_OK;
}

static enum rm_status spare_rows(const struct request *request)
{
    uint32_t *banks = request->parameters;

    for (enum property property = BANKS_MAX; property <= BANKS_NONE; property++)
        *banks++ = word(request->gpu, property);
    return RM_OK;
}

const struct control memory_controls[] = {
    {0x2080012f, ecc_status, ECC_MODE},
    {0x20800157, succeed, ECC_MODE}, /* its InfoROM records errors */
    {0x20801303, sizes},
    {0x20801344, remapped_rows, REMAP_PENDING},
    {0x20801347, spare_rows, BANKS_MAX},
    {0x20803400, lifetime_counts, ECC_MODE, .size = 96},
    {0x20803401, volatile_counts, ECC_MODE, .size = 40},
    {0},
};
