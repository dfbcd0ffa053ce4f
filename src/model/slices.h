/* slices.h - how much of a GPU a MIG instance is, by its compute slices. */
#pragma once

#include "model/gpu.h"

/* 3/7 for an H100's "3g.40gb", 1/7 for "1c.3g.40gb", and 0 for a profile that names no size. A
 * GPU's instances add up to at most 1. */
double instance_share(const struct gpu *gpu, const struct instance *instance);
