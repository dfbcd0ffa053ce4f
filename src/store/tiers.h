/* tiers.h - how history lies in the store; private to history_write.c and history_read.c.
 *
 * A row of `history` is one block of one subject, in one of three tiers. Rows are only ever added
 * and dropped, and their ids give the order of recording, whatever the clock said. When the clock
 * enters another hour, the seconds so far are summed up into blocks of minutes; with another day,
 * the minutes into blocks of hours. So a row has been summed up if and only if the next tier has a
 * later one, and a reader takes the rest from the finer tiers. Rows may overlap in time. */
#pragma once

#include "base/clock.h"
#include "store/block.h"
#include "store/sql.h"

#define TIER_COUNT 3

struct tier {
    int64_t slot_ms, block_ms;
    int64_t batch_ms; /* what is summed up, or dropped, together */
    int64_t batches_kept;
};

extern const struct tier tiers[TIER_COUNT];

static inline struct grid tier_block(int tier, int64_t start_ms)
{
    return (struct grid){start_ms, tiers[tier].slot_ms,
                         (size_t)(tiers[tier].block_ms / tiers[tier].slot_ms)};
}

/* This tier's rows with lower ids have been summed up; in the last tier, all count as such. */
MUST_CHECK int tier_summed_below(sqlite3 *db, int tier, int64_t *ret_id, struct error *err);

/* The `subject` of a subject's rows, and its id in `history_subjects`: a hash of its UUID. */
int64_t subject_key(const struct series_subject *subject);
