/* energy.h - the energy that some GPUs use during one command, from the agent's readings. */
#pragma once

#include "base/json.h"
#include "config/places.h"

/* Sums over the GPUs, as of one sample. */
struct energy_mark {
    int64_t taken_ms;
    double joules; /* NAN unless all of them count it */
    double watts;
};

/* Wait for a sample that is taken from now on. `gpus` is an array of objects with a "uuid". */
MUST_CHECK int energy_mark(const struct places *places, const json_t *gpus,
                           struct energy_mark *ret_mark, struct error *err);

/* What was used in `run_ms` of work between two marks: the rest of the time is taken as idle. */
double energy_between(struct energy_mark before, struct energy_mark after, int64_t run_ms);
