/* counters.h - dcgm-exporter's counters file: a field's name, type and help on each line. */
#pragma once

#include "agent/dcgm/fields.h"
#include "base/buffer.h"
#include "base/error.h"

#define DCGM_COUNTERS_FILE_MAX (256 * 1024)

struct dcgm_counter {
    char name[80]; /* as the file spells it */
    char help[256];
    const char *type; /* NULL for a label */
    const struct dcgm_field *field;
};

/* A zeroed struct is empty and ready. */
struct dcgm_counters {
    struct dcgm_counter *rows;
    size_t count;
    struct buffer unsupplied; /* a list of the names that have no row */
};

void dcgm_counters_free(struct dcgm_counters *counters);

/* Replace the counters, or leave them as they are and fail. `origin` is for the message. */
MUST_CHECK int dcgm_counters_parse(struct dcgm_counters *counters, const char *origin,
                                   const struct buffer *text, int version, struct error *err);
