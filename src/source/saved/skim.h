/* skim.h - cut JSON down to the members that are wanted, before it is parsed. A report is mostly
 * readings, and passing over them is many times faster than building them. */
#pragma once

#include "base/buffer.h"

#define SKIM_KEYS_MAX 64

/* A zeroed skimmer is ready, and wants nothing. */
struct skimmer {
    const char *keys[SKIM_KEYS_MAX];
    size_t key_count;
    uint64_t lengths[256]; /* by a key's first byte: a bit for each length that one has */

    size_t depth;       /* 0 between objects, where all else is ignored */
    size_t dropping_at; /* the depth of the unwanted member that is being passed, or 0 */
    struct buffer kept; /* the caller empties it after each object */
};

/* Keep members of this name, at any depth. The key is borrowed. */
void skim_want(struct skimmer *skimmer, const char *key);

/* Read whole lines up to `end`, and advance the cursor. Returns true early when an outermost object
 * has ended, or has been cut short by another at the start of a line. */
bool skim(struct skimmer *skimmer, const char **cursor, const char *end);
