/* past.h - what a GPU's earlier samples say, in bounded memory, so that rules can judge rates and
 * changes and still be pure. */
#pragma once

#include "base/clock.h"

struct gpu;

struct gpu_past {
    int64_t first_sampled_ms;
    int64_t reset_wall_ms; /* when it was last seen to be reset or initialised anew; 0 if never */
};

/* Fold the GPU's current readings into its past. Called once for each sample. */
void gpu_past_update(struct gpu *gpu, struct instant now);
