/* scan.h - advance over the start of a string. What does not match leaves the cursor alone. */
#pragma once

#include "base/text.h"

static inline bool scan_is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline bool scan_text(const char **cursor, const char *expected)
{
    const char *rest = text_after(*cursor, expected);

    if (rest)
        *cursor = rest;
    return rest;
}

static inline void scan_spaces(const char **cursor)
{
    while (**cursor == ' ' || **cursor == '\t')
        ++*cursor;
}

/* A decimal number of at most `most` digits, which must not exceed 18. */
static inline bool scan_number(const char **cursor, size_t most, int64_t *ret_value)
{
    int64_t value = 0;
    size_t digits = 0;

    for (; scan_is_digit((*cursor)[digits]); digits++) {
        if (digits == most)
            return false;
        value = value * 10 + (*cursor)[digits] - '0';
    }
    if (digits > 0)
        *ret_value = value;
    *cursor += digits;
    return digits > 0;
}

/* Copy the text from `start` to `end`, cutting off what does not fit. */
static inline void span_copy(char *target, size_t size, const char *start, const char *end)
{
    size_t length = MIN((size_t)(end - start), size - 1);

    memcpy(target, start, length);
    target[length] = '\0';
}
#define SPAN_COPY(array, start, end) span_copy(array, ARRAY_LEN(array), start, end)

/* FNV-1a */
static inline uint64_t span_hash(const char *start, const char *end)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);

    for (; start < end; start++)
        hash = (hash ^ (unsigned char)*start) * UINT64_C(0x100000001b3);
    return hash;
}
