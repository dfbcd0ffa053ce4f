/* fresh.h - wait until the agent has read the GPUs again. */
#pragma once

#include "base/json.h"
#include "config/places.h"

enum freshness {
    FRESH_SAMPLE,   /* power, clocks and the like, which every sample reads */
    FRESH_COUNTERS, /* error counters, links and processes, which are read less often */
};

/* Wait for a report whose readings were taken from now on, and through a restart of the agent.
 * `gpus` is an array of objects with a "uuid", or NULL for all. A GPU that does not give such
 * readings is not waited for. `ret_report` may be NULL. */
MUST_CHECK int fresh_report(const struct places *places, const json_t *gpus,
                            enum freshness freshness, json_t **ret_report, struct error *err);

/* The entry of a report's GPUs that has this one's UUID, or NULL. */
const json_t *gpu_in_report(const json_t *report, const json_t *gpu);
