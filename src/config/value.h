/* value.h - values as people type them, and errors that list what is valid.
 *
 * Everyone may read a config file's error, and any line may be the end of a wrapped secret. So an
 * error quotes what was typed only if that is nearly a valid word. */
#pragma once

#include "base/error.h"

/* The position of `typed` in `names`, or an error such as
 * `unknown key "intervl"; did you mean interval? Valid: interval, user`. */
MUST_CHECK int value_choose(const char *what, const char *typed, const char *const names[],
                            size_t count, struct error *err);

/* on, off, yes, no, true, false, enabled, disabled, 1, 0 */
MUST_CHECK int value_switch(const char *typed, bool *ret_on, struct error *err);

MUST_CHECK int value_duration(const char *typed, int64_t least_ms, int64_t most_ms, int64_t *ret_ms,
                              struct error *err);

/* "512MB", "2 GiB", "0" */
MUST_CHECK int value_size(const char *typed, int64_t *ret_bytes, struct error *err);

/* Whether it starts with http:// or https://. */
bool value_is_url(const char *typed);

/* A key of a section, and where its value goes: to one of the three, or to none if the caller reads
 * it. */
struct value_key {
    const char *name;
    bool *enabled;
    int64_t *duration_ms, least_ms, most_ms;
    char *text;
    size_t size;
};
#define VALUE_TEXT(array) .text = (array), .size = sizeof(array)

/* Find `key`, store `typed`, and return the key's position. A text must fit, and that of a key
 * named "…-file" must be an absolute path. */
MUST_CHECK int value_store(const struct value_key keys[], size_t count, const char *key,
                           const char *typed, struct error *err);
