/* A block of history: as it is, with its columns' checks made right, and read as values that must
 * survive being written. */
#include "fuzz.h"

#include "base/hash.h"
#include "store/block.h"

#include <math.h>

static const struct grid seconds = {0, SECOND_MS, BLOCK_SLOTS};

static size_t read_block(const void *bytes, size_t size, struct bucket buckets[BLOCK_SLOTS])
{
    struct cursor block = block_open(bytes, size);
    size_t sound = 0;

    for (struct column column; block_next(&block, &column);)
        sound += column_fold(column, seconds, seconds, buckets);
    return sound;
}

/* Mutation seldom keeps a check, and the decoder stands behind it. */
static void mend_checks(struct buffer *bytes)
{
    struct cursor block = block_open(bytes->data, bytes->length);

    for (struct column column; block_next(&block, &column);) {
        uint8_t *check = (uint8_t *)column.bytes.next;

        if (column.bytes.end - check < 2)
            continue;
        uint32_t hash = hash_bytes(column.key, check + 2, (size_t)(column.bytes.end - check - 2));
        check[0] = (uint8_t)(hash ^ hash >> 16);
        check[1] = (uint8_t)((hash ^ hash >> 16) >> 8);
    }
}

static void check_values_survive(const uint8_t *data, size_t size)
{
    struct bucket written[BLOCK_SLOTS] = {0}, read[BLOCK_SLOTS] = {0};
    AUTO_BUFFER struct buffer block = {0};
    double largest = 0;
    float value;

    for (size_t slot = 0; slot < MIN(size / sizeof(value), BLOCK_SLOTS); slot++) {
        memcpy(&value, data + slot * sizeof(value), sizeof(value));
        if (!(fabsf(value) < 1e18F))
            continue;
        written[slot] = bucket_of(value);
        largest = fmax(largest, fabsf(value));
    }
    block_add_column(&block, &signals[SIGNAL_POWER], written);
    (void)read_block(buffer_text(&block), block.length, read);
    for (size_t slot = 0; slot < BLOCK_SLOTS; slot++)
        assert(read[slot].count == written[slot].count &&
               fabs(read[slot].sum - written[slot].sum) <= largest * 1e-4 + 1e-6);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bucket buckets[BLOCK_SLOTS] = {0};
    AUTO_BUFFER struct buffer mended = {0};

    size_t sound = read_block(data, size, buckets);
    buffer_add_bytes(&mended, data, size);
    mend_checks(&mended);
    size_t sound_once_mended = read_block(mended.data, mended.length, buckets);
    assert(sound_once_mended >= sound);
    check_values_survive(data, size);
    return 0;
}
