/* tuning.h - which power cap a benchmark can afford. */
#pragma once

#include "base/json.h"

#define TUNING_CAPS_MAX 16
#define TUNING_RUNS_MAX 32

struct trial {
    double cap_watts; /* of each GPU */
    double seconds[TUNING_RUNS_MAX];
    double joules[TUNING_RUNS_MAX]; /* of all GPUs; NAN if not measured */
    size_t run_count;
};

/* Compare the trials, highest cap first and each with a run, against the first. `allowed` is the
 * slowdown that may be accepted, as a ratio. docs/tuning.md describes the result. */
json_t *tuning_compare(const struct trial trials[], size_t count, size_t gpu_count, double allowed);
