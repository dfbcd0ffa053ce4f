/* block.h - up to sixty slots of time, for all signals of one subject, as bytes. Pure.
 *
 * A block is a version byte and then a column for each signal that has values:
 *
 *     key      four bytes, a hash of the signal's name, so that signals can be added and reordered
 *     length   of the rest, so that a reader skips the columns that it does not want
 *     check    two bytes, a hash of key and body
 *     body     which slots have values, a decimal scale, and the differences between neighbours
 *
 * Gauges keep five significant digits of the column's largest value, and counters fifteen. */
#pragma once

#include "base/buffer.h"
#include "model/series.h"

#define BLOCK_SLOTS 60

uint32_t column_key(const struct signal_info *signal);

/* Add a column to a block, which may be empty so far. Without any values it adds nothing. */
void block_add_column(struct buffer *block, const struct signal_info *signal,
                      const struct bucket slots[BLOCK_SLOTS]);

/* What is left to read of bytes that may hold anything. */
struct cursor {
    const uint8_t *next, *end;
    bool damaged;
};

struct column {
    uint32_t key;
    struct cursor bytes;
};

struct cursor block_open(const void *bytes, size_t length);

/* False at the end, and where the rest is damaged. */
bool block_next(struct cursor *block, struct column *ret_column);

/* Add a column's slots, which lie on `from`, to the buckets of `to` in which they begin.
 * Returns false, and adds nothing, if it is damaged. */
bool column_fold(struct column column, struct grid from, struct grid to, struct bucket buckets[]);
