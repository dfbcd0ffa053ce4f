/* models.h - the two sources of a new node's hardware. Both fill gpu->now and the identity. */
#pragma once

#include "base/error.h"
#include "sim/node/gpu.h"

#define PROFILE_NAMES "hgx-h100, a100-mig, gb200, l40s or geforce"

/* gpu_count 0 is the profile's own. */
MUST_CHECK int profile_build(struct state *state, const char *name, unsigned gpu_count,
                             struct error *err);

/* path holds the output of nvidia-smi -q -x. */
MUST_CHECK int capture_build(struct state *state, const char *path, struct error *err);

/* Gives a GPU a new UUID, and a new serial number if its kind has one. */
void invent_identity(struct gpu *gpu);

void invent_uuid(char *buffer, size_t size, const char *prefix);
