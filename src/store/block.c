#include "store/block.h"

#include "base/hash.h"

#include <math.h>

#define VERSION 1
#define ALL_SLOTS ((UINT64_C(1) << BLOCK_SLOTS) - 1)

#define GAUGE_DIGITS_LIMIT 1e5
#define COUNTER_DIGITS_LIMIT 1e15
#define COUNTER_EXPONENT_MIN (-3)
#define EXPONENT_MAX 15

/* Slots of one sample each have only the first part. */
enum part {
    MEAN,
    BELOW, /* the mean less the minimum */
    ABOVE,
    SAMPLES,
    PART_COUNT,
};

/* A column as whole numbers: a value is number × unit × 10^exponent. */
struct numbers {
    uint64_t present; /* a bit for each slot */
    size_t count, part_count;
    int exponent;
    int64_t unit;
    int64_t parts[PART_COUNT][BLOCK_SLOTS];
};

#define VARINT_MAX 10
struct writer {
    uint8_t bytes[(PART_COUNT * BLOCK_SLOTS + 4) * VARINT_MAX];
    size_t length;
};

uint32_t column_key(const struct signal_info *signal)
{
    return hash_bytes(HASH_START, signal->name, strlen(signal->name));
}

static uint32_t check_of(uint32_t key, const uint8_t *body, size_t length)
{
    uint32_t whole = hash_bytes(key, body, length);
    return (whole ^ whole >> 16) & UINT16_MAX;
}

/* Dividing by an exact power of ten gives 688.2 back as 688.2; multiplying by 0.1 would not. */
static double shift(double value, int exponent)
{
    static const double powers[EXPONENT_MAX + 1] = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                    1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};

    return exponent < 0 ? value / powers[-exponent] : value * powers[exponent];
}

static int choose_exponent(const struct signal_info *signal, const struct bucket slots[])
{
    int exponent = signal->counter ? COUNTER_EXPONENT_MIN : -EXPONENT_MAX;
    double limit = signal->counter ? COUNTER_DIGITS_LIMIT : GAUGE_DIGITS_LIMIT, largest = 0;

    FOR_EACH_OF(slot, slots, BLOCK_SLOTS)
        largest = MAX(largest, MAX(slot->max, -slot->min));
    while (exponent < EXPONENT_MAX && shift(largest, -exponent) >= limit)
        exponent++;
    return exponent;
}

static int64_t to_number(double value, int exponent)
{
    double shifted = shift(value, -exponent);
    return (int64_t)(shifted + copysign(0.5, shifted));
}

/* Whole degrees and steps of 15 MHz then take one byte. */
static void divide_by_common_unit(struct numbers *numbers)
{
    const size_t part_count = MIN(numbers->part_count, SAMPLES);
    int64_t unit = 0;

    for (size_t part = 0; part < part_count; part++)
        FOR_EACH_OF(number, numbers->parts[part], numbers->count)
            for (int64_t rest = llabs(*number); rest != 0 && rest != unit && unit != 1;)
                rest = TAKE_AS(unit, rest) % rest;
    numbers->unit = MAX(unit, 1);
    for (size_t part = 0; part < part_count && unit > 1; part++)
        FOR_EACH_OF(number, numbers->parts[part], numbers->count)
            *number /= unit;
}

static void to_numbers(const struct signal_info *signal, const struct bucket slots[],
                       struct numbers *numbers)
{
    numbers->present = numbers->count = 0;
    numbers->part_count = 1;
    numbers->exponent = choose_exponent(signal, slots);
    FOR_EACH_OF(slot, slots, BLOCK_SLOTS) {
        if (slot->count == 0)
            continue;
        size_t i = numbers->count++;
        int64_t mean = to_number(bucket_mean(*slot), numbers->exponent);

        numbers->present |= UINT64_C(1) << (slot - slots);
        numbers->parts[MEAN][i] = mean;
        numbers->parts[BELOW][i] = mean - to_number(slot->min, numbers->exponent);
        numbers->parts[ABOVE][i] = to_number(slot->max, numbers->exponent) - mean;
        numbers->parts[SAMPLES][i] = (int64_t)slot->count;
        if (slot->count > 1)
            numbers->part_count = PART_COUNT;
    }
    divide_by_common_unit(numbers);
}

static void put_fixed(struct writer *writer, uint32_t value, size_t size)
{
    for (; size > 0; size--, value >>= 8)
        writer->bytes[writer->length++] = (uint8_t)value;
}

static void put_varint(struct writer *writer, uint64_t value)
{
    for (; value > 0x7f; value >>= 7)
        put_fixed(writer, (uint8_t)value | 0x80U, 1);
    put_fixed(writer, (uint8_t)value, 1);
}

/* Differences, with the sign in the lowest bit; a 0 is followed by how many more there are. */
static void put_sequence(struct writer *writer, const int64_t numbers[], size_t count)
{
    int64_t last = 0;

    for (size_t i = 0; i < count; last = numbers[i++]) {
        int64_t difference = numbers[i] - last;
        size_t first = i;

        put_varint(writer, (uint64_t)llabs(difference) * 2 - (difference < 0));
        if (difference != 0)
            continue;
        while (i + 1 < count && numbers[i + 1] == last)
            i++;
        put_varint(writer, i - first);
    }
}

void block_add_column(struct buffer *block, const struct signal_info *signal,
                      const struct bucket slots[BLOCK_SLOTS])
{
    const uint32_t key = column_key(signal);
    struct numbers numbers;
    struct writer head, body;

    to_numbers(signal, slots, &numbers);
    if (numbers.count == 0)
        return;

    head.length = body.length = 0;
    put_varint(&body, numbers.present ^ ALL_SLOTS);
    put_varint(&body, (uint64_t)(numbers.exponent + EXPONENT_MAX) * 2 + (numbers.part_count > 1));
    put_varint(&body, (uint64_t)numbers.unit);
    for (size_t part = 0; part < numbers.part_count; part++)
        put_sequence(&body, numbers.parts[part], numbers.count);

    put_fixed(&head, VERSION, block->length == 0);
    put_fixed(&head, key, sizeof(key));
    put_varint(&head, sizeof(uint16_t) + body.length);
    put_fixed(&head, check_of(key, body.bytes, body.length), sizeof(uint16_t));
    buffer_add_bytes(block, head.bytes, head.length);
    buffer_add_bytes(block, body.bytes, body.length);
}

static uint32_t get_fixed(struct cursor *cursor, size_t size)
{
    uint32_t value = 0;

    cursor->damaged |= (size_t)(cursor->end - cursor->next) < size;
    for (size_t i = 0; i < size && !cursor->damaged; i++)
        value |= (uint32_t)*cursor->next++ << 8 * i;
    return value;
}

static uint64_t get_varint(struct cursor *cursor)
{
    uint64_t value = 0;

    for (unsigned bits = 0; bits < 64 && cursor->next < cursor->end; bits += 7) {
        value |= (uint64_t)(*cursor->next & 0x7f) << bits;
        if (*cursor->next++ < 0x80)
            return value;
    }
    cursor->damaged = true;
    return 0;
}

static void get_sequence(struct cursor *cursor, int64_t numbers[], size_t count)
{
    uint64_t last = 0, repeats = 0;

    FOR_EACH_OF(number, numbers, count) {
        if (repeats > 0) {
            repeats--;
        } else {
            uint64_t code = get_varint(cursor);
            repeats = code == 0 ? get_varint(cursor) : 0;
            last += code >> 1 ^ (0 - (code & 1));
        }
        *number = (int64_t)last;
    }
    cursor->damaged |= repeats > 0;
}

static bool get_numbers(struct column column, struct numbers *numbers)
{
    struct cursor *bytes = &column.bytes;
    uint32_t check = get_fixed(bytes, sizeof(uint16_t));

    if (check != check_of(column.key, bytes->next, (size_t)(bytes->end - bytes->next)))
        return false;
    numbers->present = get_varint(bytes) ^ ALL_SLOTS;
    uint64_t form = get_varint(bytes);
    numbers->unit = (int64_t)get_varint(bytes);
    if (numbers->present > ALL_SLOTS || form / 2 > UINT64_C(2) * EXPONENT_MAX || numbers->unit < 1)
        return false;

    numbers->count = (size_t)__builtin_popcountll(numbers->present);
    numbers->exponent = (int)(form / 2) - EXPONENT_MAX;
    numbers->part_count = form % 2 ? PART_COUNT : 1;
    for (size_t part = 0; part < numbers->part_count; part++)
        get_sequence(bytes, numbers->parts[part], numbers->count);
    for (size_t part = BELOW; part < numbers->part_count; part++)
        FOR_EACH_OF(number, numbers->parts[part], numbers->count)
            bytes->damaged |= *number < (part == SAMPLES);
    return !bytes->damaged && bytes->next == bytes->end;
}

static struct bucket to_bucket(const struct numbers *numbers, size_t i)
{
    const double unit = (double)numbers->unit, mean = (double)numbers->parts[MEAN][i];
    const double value = shift(mean * unit, numbers->exponent);

    if (numbers->part_count == 1)
        return bucket_of(value);

    const double samples = (double)numbers->parts[SAMPLES][i];
    return (struct bucket){
        shift((mean - (double)numbers->parts[BELOW][i]) * unit, numbers->exponent),
        shift((mean + (double)numbers->parts[ABOVE][i]) * unit, numbers->exponent),
        value * samples,
        samples,
    };
}

struct cursor block_open(const void *bytes, size_t length)
{
    struct cursor block = {bytes, length ? (const uint8_t *)bytes + length : bytes};

    if (get_fixed(&block, 1) != VERSION)
        block.damaged = true;
    return block;
}

bool block_next(struct cursor *block, struct column *ret_column)
{
    if (block->damaged || block->next == block->end)
        return false;

    uint32_t key = get_fixed(block, sizeof(key));
    uint64_t length = get_varint(block);
    block->damaged |= length > (uint64_t)(block->end - block->next);
    if (block->damaged)
        return false;
    *ret_column = (struct column){key, {block->next, block->next + length}};
    block->next += length;
    return true;
}

bool column_fold(struct column column, struct grid from, struct grid to, struct bucket buckets[])
{
    struct numbers numbers;

    if (!get_numbers(column, &numbers))
        return false;
    for (size_t i = 0; i < numbers.count; i++, numbers.present &= numbers.present - 1) {
        int64_t offset_ms =
            from.start_ms + __builtin_ctzll(numbers.present) * from.step_ms - to.start_ms;

        if (offset_ms >= 0 && offset_ms / to.step_ms < (int64_t)to.count)
            bucket_add(&buckets[offset_ms / to.step_ms], to_bucket(&numbers, i));
    }
    return true;
}
