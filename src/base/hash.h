/* hash.h - FNV-1a in 32 bits. Stores hold its values, so it never changes. */
#pragma once

#include "base/macros.h"

#define HASH_START 2166136261U

static inline uint32_t hash_bytes(uint32_t state, const void *bytes, size_t length)
{
    FOR_EACH_OF(byte, (const uint8_t *)bytes, length)
        state = (state ^ *byte) * 16777619U;
    return state;
}
